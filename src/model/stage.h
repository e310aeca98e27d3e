#pragma once

#include <memory>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/part_files.h"
#include "model/step_context.h"

namespace tandem {

// A second back end, which holds the experts from one layer on.
struct ExpertHost {
  Backend* backend = nullptr;
  int first_layer = 0;
};

// The other ranks that run a stage's layers.
struct StageGroups {
  ContextGroup context;
  TensorGroup tensor;
};

// Consecutive layers in this process, with their caches and recurrent states. In a context-parallel
// group, its tensors have only the rows that are dealt to this member.
class Stage final : public Trunk {
 public:
  Stage(Backend& backend, const Checkpoint& checkpoint, const ModelSpec& spec,
        const ModelOptions& options, LayerRange range, const StageGroups& groups = {},
        const ExpertHost& experts = {});

  void start(const Step& step, const Tensor& hidden, const Tensor& entering) override;
  std::optional<Output> finish(const Step& /*step*/) override { return output_; }
  void list_caches(CacheBytes& caches) const override { context_.list_caches(caches); }

  const StepContext& context() const { return context_; }

 private:
  std::vector<std::unique_ptr<Layer>> load_layers(const Checkpoint& checkpoint,
                                                  const ModelSpec& spec, WeightFormat format,
                                                  const TensorShare& share,
                                                  const ExpertHost& experts);

  LayerRange range_;
  std::vector<LayerRun> runs_;
  int hidden_size_;
  std::vector<int> entered_;  // the layers whose inputs are asked for
  bool drops_unread_rows_;
  Workspace space_;
  std::optional<Workspace> expert_space_;
  std::optional<PartFiles> files_;  // only if layers look rows up in them
  LayerNeeds needs_;
  std::vector<std::unique_ptr<Layer>> layers_;
  StepContext context_;
  Output output_;
};

}  // namespace tandem
