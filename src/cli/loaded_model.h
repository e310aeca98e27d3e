#pragma once

#include <optional>

#include "assembly/runtime.h"
#include "cli/commands.h"
#include "cluster/front/cluster_engine.h"

namespace tandem {

// The flags' model, ready to generate: in this process, or on ranks.
class LoadedModel {
 public:
  explicit LoadedModel(const ModelFlags& flags) : found_(find_checkpoint(flags)) {
    if (flags.has_ranks()) {
      cluster_.emplace(flags.cluster, make_setup(flags, found_));
    } else {
      runtime_.emplace(Blueprint(checkpoint_, found_.engine), tokenizer_);
    }
  }

  const FoundModel& found() const { return found_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }
  const LazyTokenizer& tokenizer() const { return tokenizer_; }
  Engine& engine() { return cluster_ ? *cluster_ : runtime_->engine(); }

 private:
  FoundModel found_;
  Checkpoint checkpoint_{found_.folder};
  LazyTokenizer tokenizer_{checkpoint_};
  std::optional<Runtime> runtime_;
  std::optional<ClusterEngine> cluster_;
};

}  // namespace tandem
