#pragma once

#include <filesystem>
#include <vector>

#include "cache/kv_store.h"
#include "cache/state_store.h"
#include "model/layers/decoder_layer.h"
#include "model/part.h"
#include "model/step_context.h"
#include "model/trunk.h"

namespace tandem {

// Consecutive decoder layers in this process, and the bytes of their cache and recurrent states.
// In a group, its tensors have only the rows that are dealt to this member.
class Stage final : public Trunk {
 public:
  Stage(Cpu& cpu, const std::filesystem::path& folder, const ModelSpec& spec,
        const ModelOptions& options, LayerRange range, const ContextGroup& group = {});

  void start(const Step& step, const Tensor& hidden, const Tensor& taps) override;
  std::optional<Output> finish(const Step& /*step*/) override { return output_; }

  const KvStore& cache() const { return cache_; }
  const StateStore& states() const { return states_; }

 private:
  LayerRange range_;
  std::vector<int> tapped_;
  bool drops_unread_rows_;
  KvStore cache_;
  StateStore states_;
  Arena weights_;
  Workspace space_;
  StepContext context_;
  std::vector<DecoderLayer> layers_;
  Output output_;
};

}  // namespace tandem
