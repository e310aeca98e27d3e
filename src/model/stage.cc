#include "model/stage.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/ends.h"
#include "model/load_progress.h"
#include "model/part_files.h"

namespace tandem {
Stage::Stage(Backend& backend, const Checkpoint& checkpoint, const ModelSpec& spec,
             const ModelOptions& options, LayerRange range, const ContextGroup& group,
             const ExpertHost& experts)
    : range_(range),
      entered_(options.hidden_states.entering),
      drops_unread_rows_(range.end == std::ssize(spec.layers) &&
                         options.hidden_states.final != HiddenStateRequest::kOfAllRows),
      space_(backend, options.max_rows),
      layers_(load_layers(checkpoint, spec, options.formats.weights, experts)),
      context_(space_, needs_, options, spec.adapters, {group, options.max_rows}) {}

std::vector<std::unique_ptr<Layer>> Stage::load_layers(const Checkpoint& checkpoint,
                                                       const ModelSpec& spec, WeightFormat format,
                                                       const ExpertHost& experts) {
  if (experts.backend != nullptr) expert_space_.emplace(*experts.backend, space_.max_rows());
  PartFiles files(checkpoint, spec, {range_});
  LayerKit kit{language_model(files.loader(space_.backend(), format)), space_, needs_,
               spec.hidden_size};
  std::vector<std::unique_ptr<Layer>> layers;
  LoadProgress progress(range_.size(), steady_seconds());
  for (int index = range_.first; index < range_.end; ++index) {
    if (expert_space_ && index >= experts.first_layer) kit.expert_space = &*expert_space_;
    layers.push_back(spec.layers[index](kit.module("layers." + std::to_string(index))));
    if (const auto line = progress.add_layer(steady_seconds())) log_info("{}", *line);
  }
  files.require_all_used();
  return layers;
}

void Stage::start(const Step& step, const Tensor& hidden, const Tensor& entering) {
  context_.begin(step);
  const Tensor x = context_.rows_of(hidden);
  output_.entering = context_.rows_of(entering);
  if (drops_unread_rows_) context_.drop_unread_rows_of(x);
  for (int index = range_.first; const auto& layer : layers_) {
    for (int i = 0; i < std::ssize(entered_); ++i) {
      if (entered_[i] != index) continue;
      context_.backend().normalize(x, {}, entering.slice_columns(i * x.columns, x.columns));
    }
    layer->forward(context_, x);
    ++index;
  }
  output_.hidden = context_.rows_of(x);
}

}  // namespace tandem
