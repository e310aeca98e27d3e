#pragma once

#include <optional>

#include "assembly/runtime.h"
#include "cli/commands.h"
#include "cluster/front/cluster_engine.h"

namespace tandem {

// The flags' model, ready to generate: in this process, or on ranks.
class LoadedModel {
 public:
  explicit LoadedModel(const ModelFlags& flags)
      : LoadedModel(flags, find_checkpoint(flags), nullptr) {}
  LoadedModel(const ModelFlags& flags, FoundModel found, std::shared_ptr<ThreadPool> threads)
      : found_(std::move(found)) {
    if (flags.has_ranks()) {
      cluster_.emplace(flags.cluster, make_setup(flags, found_));
    } else {
      runtime_.emplace(Blueprint(checkpoint_, found_.engine), tokenizer_, StateReader(),
                       std::move(threads));
    }
  }

  const FoundModel& found() const { return found_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }
  const LazyTokenizer& tokenizer() const { return tokenizer_; }
  // Null if it runs on ranks.
  const Blueprint* blueprint() const { return runtime_ ? &runtime_->blueprint() : nullptr; }
  Engine& engine() { return cluster_ ? *cluster_ : runtime_->engine(); }

 private:
  FoundModel found_;
  Checkpoint checkpoint_{found_.folder};
  LazyTokenizer tokenizer_{checkpoint_};
  std::optional<Runtime> runtime_;
  std::optional<ClusterEngine> cluster_;
};

}  // namespace tandem
