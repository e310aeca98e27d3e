#pragma once

#include <filesystem>

#include "assembly/open_cpu.h"
#include "assembly/rank_gpu.h"
#include "cluster/messages.h"
#include "cluster/ring/ring.h"

namespace tandem {

// A rank that knows what to load, and has found all of that but the shards of the weights.
class Rank {
 public:
  Rank(Network& network, const Setup& setup);

  // Measures the kernels, at the same time as any neighbours do.
  Introduction introduce();
  RankFacts measure_cpu();
  // On the GPU that it has offered, or else it lets go of that.
  void open_backend(bool on_gpu);
  // Finds or downloads the weights of its part.
  Digests fetch(const ModelPart& part);
  // Gives the weight cache what it has loaded so far, which the ranks of its group may wait for.
  void keep_weights();

  const Ring& ring() const { return ring_; }
  Host& host() { return *cpu_; }
  Backend& backend() { return *backend_; }
  const Blueprint& blueprint() const { return blueprint_; }

 private:
  std::filesystem::path find(const Origin& origin, HubContent content,
                             const TensorFilter& tensors) const;
  EngineOptions own_options() const;
  std::string name() const;

  Setup setup_;
  Ring ring_;
  std::filesystem::path folder_;
  Blueprint blueprint_;
  std::unique_ptr<Cpu> cpu_;
  std::shared_ptr<WeightCache> cache_;
  std::optional<RankGpu> gpu_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace tandem
