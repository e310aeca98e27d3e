#include "model/trunk.h"

#include "model/formats.h"

namespace tandem {

Trunk::Trunk(Cpu& cpu, const WeightLoader& weights, const ModelSpec& spec,
             const ModelOptions& options)
    : taps_(options.taps),
      cache_(spec.heads, spec.attention_layers(), cache_type(options.precision), options.pages),
      states_(spec.recurrent_shape(), spec.recurrent_layers(), options.states),
      space_(cpu, options.max_rows),
      context_(space_, spec) {
  const BlockKit kit{weights, space_, spec};
  int caching = 0;
  int recurrent = 0;
  for (const LayerSpec& layer : spec.layers) {
    layers_.emplace_back(kit.module("layers." + std::to_string(layers_.size())), layer,
                         layer.recurrent ? LayerMemory{.states = states_.layer(recurrent++)}
                                         : LayerMemory{.cache = cache_.layer(caching++)});
  }
}

Tensor Trunk::run(const Step& step, const Tensor& hidden, const Tensor& taps) {
  context_.begin(step);
  Tensor rows = hidden;
  for (const DecoderLayer& layer : layers_) {
    for (int i = 0; i < std::ssize(taps_.entering); ++i) {
      if (taps_.entering[i] != &layer - layers_.data()) continue;
      normalize(context_.cpu(), rows, {}, taps.slice_columns(i * rows.columns, rows.columns));
    }
    Tensor carried = layer.update_cache(rows, context_);
    if (&layer == &layers_.back() && taps_.final != TapSpec::kOfAllRows) {
      context_.drop_unread_rows();
      rows = context_.read_rows_of(rows);
      carried = context_.read_rows_of(carried);
    }
    if (rows.rows > 0) layer.update_hidden(rows, carried, context_);
  }
  return rows;
}

}  // namespace tandem
