#pragma once

#include <vector>

#include "backends/cpu/cpu.h"
#include "model/ends.h"
#include "model/part_files.h"

namespace tandem {

using Samples = std::vector<std::vector<TokenId>>;

// Takes some sequences through a model one layer after another, so that only one is ever in memory.
class LayerwisePass {
 public:
  // All three must outlast it.
  LayerwisePass(Cpu& cpu, const Checkpoint& checkpoint, const ModelSpec& spec, Formats formats,
                const Samples& samples);

  // One of the smallest_stages(), in order.
  void run_layers(LayerRange range);
  int rows() const { return hidden_.rows; }

  // After the last layer, for at most Model::kLogitRows. Each is valid until the next call.
  Activations head_inputs(int first, int count);
  HostTensor logits(int first, int count);

 private:
  Cpu& cpu_;
  const Checkpoint& checkpoint_;
  const ModelSpec& spec_;
  Formats formats_;
  const Samples& samples_;
  std::unique_ptr<Backend> backend_;
  PartFiles files_;
  Workspace space_;
  Ends ends_;
  Tensor hidden_;
};

}  // namespace tandem
