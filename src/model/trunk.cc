#include "model/trunk.h"

#include "model/formats.h"

namespace tandem {

Trunk::Trunk(Cpu& cpu, const WeightLoader& weights, const ModelSpec& spec,
             const ModelOptions& options)
    : cache_(spec.heads, static_cast<int>(spec.layers.size()), cache_type(options.precision),
             options.pages),
      context_(cpu, spec, options.precision, options.max_rows) {
  for (int index = 0; index < std::ssize(spec.layers); ++index) {
    layers_.emplace_back(weights.module("layers." + std::to_string(index)), spec,
                         spec.layers[index], cache_.layer(index));
  }
}

Tensor Trunk::run(const Step& step, const Tensor& hidden) {
  context_.begin(step);
  Tensor rows = hidden;
  for (const DecoderLayer& layer : layers_) {
    layer.update_cache(rows, context_);
    if (&layer == &layers_.back()) rows = context_.keep_read_rows(rows);
    layer.update_hidden(rows, context_);
  }
  return rows;
}

}  // namespace tandem
