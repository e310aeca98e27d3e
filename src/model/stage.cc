#include "model/stage.h"

#include "model/formats.h"
#include "model/part_files.h"
#include "model/token_tensors.h"

namespace tandem {

Stage::Stage(Cpu& cpu, const std::filesystem::path& folder, const ModelSpec& spec,
             const ModelOptions& options, LayerRange range, const ContextGroup& group)
    : range_(range),
      tapped_(options.taps.entering),
      drops_unread_rows_(range.end == std::ssize(spec.layers) &&
                         options.taps.final != TapSpec::kOfAllRows),
      cache_(spec.heads, range.size() - count_recurrent_layers(spec, range),
             cache_type(options.precision), options.pages),
      states_(spec.recurrent_shape(), count_recurrent_layers(spec, range), options.states),
      space_(cpu, options.max_rows),
      context_(space_, spec, {group, options.max_rows}) {
  PartFiles files(folder, spec, {range});
  const BlockKit kit{language_model(files.loader(cpu, weights_, options.precision)), space_, spec};
  int caching = 0;
  int recurrent = 0;
  for (int index = range.first; index < range.end; ++index) {
    const LayerSpec& layer = spec.layers[index];
    layers_.emplace_back(kit.module("layers." + std::to_string(index)), layer,
                         layer.recurrent ? LayerMemory{.states = states_.layer(recurrent++)}
                                         : LayerMemory{.cache = cache_.layer(caching++)});
  }
  files.require_all_used();
}

void Stage::start(const Step& step, const Tensor& hidden, const Tensor& taps) {
  context_.begin(step);
  Tensor rows = hidden.first_rows(context_.rows());
  output_.taps = taps.first_rows(rows.rows);
  for (int index = range_.first; const DecoderLayer& layer : layers_) {
    for (int i = 0; i < std::ssize(tapped_); ++i) {
      if (tapped_[i] != index) continue;
      normalize(context_.cpu(), rows, {}, taps.slice_columns(i * rows.columns, rows.columns));
    }
    Tensor carried = layer.update_cache(rows, context_);
    if (++index == range_.end && drops_unread_rows_) {
      context_.drop_unread_rows();
      rows = context_.read_rows_of(rows);
      carried = context_.read_rows_of(carried);
    }
    if (rows.rows > 0) layer.update_hidden(rows, carried, context_);
  }
  output_.hidden = rows;
}

}  // namespace tandem
