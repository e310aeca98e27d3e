#include "model/stage.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/ends.h"
#include "model/load_progress.h"

namespace tandem {
Stage::Stage(Backend& backend, const Checkpoint& checkpoint, const ModelSpec& spec,
             const ModelOptions& options, LayerRange range, const StageGroups& groups,
             const ExpertHost& experts)
    : range_(range),
      runs_(runs_through(spec, range)),
      hidden_size_(spec.hidden_size),
      entered_(options.hidden_states.entering),
      drops_unread_rows_(range.end == std::ssize(spec.layers) &&
                         options.hidden_states.final != HiddenStateRequest::kOfAllRows),
      space_(backend, options.max_rows),
      layers_(load_layers(checkpoint, spec, options.formats.weights, groups.tensor.share, experts)),
      context_(space_, needs_, options, spec.adapters, {groups.context, options.max_rows},
               groups.tensor) {}

std::vector<std::unique_ptr<Layer>> Stage::load_layers(const Checkpoint& checkpoint,
                                                       const ModelSpec& spec, WeightFormat format,
                                                       const TensorShare& share,
                                                       const ExpertHost& experts) {
  if (experts.backend != nullptr) expert_space_.emplace(*experts.backend, space_.max_rows());
  files_.emplace(checkpoint, spec, ModelPart{range_});
  LayerKit kit{language_model(files_->loader(space_.backend(), format), spec), space_, needs_,
               spec.hidden_size};
  kit.share = share;
  std::vector<std::unique_ptr<Layer>> layers;
  LoadProgress progress(range_.size(), steady_seconds());
  for (int index = range_.first; index < range_.end; ++index) {
    if (expert_space_ && index >= experts.first_layer) kit.expert_space = &*expert_space_;
    kit.is_last = index + 1 == std::ssize(spec.layers);
    needs_.passes = passes_through(spec, index);
    layers.push_back(spec.layers[index](kit.module(layer_name(spec, index))));
    if (const auto line = progress.add_layer(steady_seconds())) log_info("{}", *line);
  }
  files_->require_all_used();
  if (needs_.table_values == 0) files_.reset();
  return layers;
}

void Stage::start(const Step& step, const Tensor& hidden, const Tensor& entering) {
  context_.begin(step);
  const Tensor x = context_.rows_of(hidden);
  output_.entering = context_.rows_of(entering);
  if (drops_unread_rows_) context_.drop_unread_rows_of(x);
  if (range_.contains(0)) layers_.front()->begin(context_, x);
  for (const auto [layer, pass] : runs_) {
    for (int i = 0; i < std::ssize(entered_) && pass == 0; ++i) {
      if (entered_[i] != layer) continue;
      context_.copy(entering.slice_columns(i * hidden_size_, hidden_size_),
                    x.slice_columns(0, hidden_size_));
    }
    context_.set_pass(pass);
    layers_[layer - range_.first]->forward(context_, x);
  }
  output_.hidden = context_.rows_of(x);
}

}  // namespace tandem
