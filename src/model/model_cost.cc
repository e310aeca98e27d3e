#include "model/model_cost.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "model/formats.h"

namespace tandem {
namespace {

Load times(const Load& load, double factor) {
  return {load.bytes * factor, load.operations * factor};
}

Load multiply(const MatrixCost& matrices, int rows) {
  if (rows == 0) return {};
  return {static_cast<double>(matrices.bytes), 2.0 * rows * static_cast<double>(matrices.weights)};
}

// The matrices behind the cache update. Rows are taken to choose their experts at random.
Load finish_layer(const LayerCost& layer, int rows) {
  Load load = multiply(layer.shared, rows);
  if (layer.experts > 0) {
    const double passed_over = std::pow(1 - 1.0 * layer.experts_per_row / layer.experts, rows);
    const Load expert = multiply(layer.expert, rows);
    load += {expert.bytes * layer.experts * (1 - passed_over),
             expert.operations * layer.experts_per_row};
  }
  return load;
}

Load attend(const LayerCost& layer, int position, int rows) {
  if (rows == 0) return {};
  const double window = layer.window.value_or(std::numeric_limits<int>::max());
  const auto keys_seen_before = [&](double end) {
    const double growing = std::min(end, window);
    return growing * (growing + 1) / 2 + (end - growing) * window;
  };
  const double end = position + rows;
  return {std::min(end, window + rows - 1) * static_cast<double>(layer.key_bytes),
          (keys_seen_before(end) - keys_seen_before(position)) *
              static_cast<double>(layer.key_operations)};
}

}  // namespace

int RowRun::read_rows() const { return std::clamp(position + rows - first_read, 0, rows); }

ModelCost::ModelCost(const ModelSpec& spec, Precision precision, const ModelPart& part)
    : layers_(part.layers.size()) {
  if (part.ends) {
    head_ = MatrixCost::of(spec.vocab_size, spec.hidden_size, at_least_int8(precision));
    vocab_size_ = spec.vocab_size;
    parameters_ = head_.weights * (spec.tied_embeddings ? 1 : 2) + spec.hidden_size;
    active_parameters_ = head_.weights + spec.hidden_size;
    weight_bytes_ = head_.bytes;
  }
  const int last = static_cast<int>(spec.layers.size()) - 1;
  if (part.layers.contains(last)) last_ = layer_cost(spec, spec.layers.back(), precision);
  for (int index = part.layers.first; index < std::min(part.layers.end, last); ++index) {
    const LayerCost layer = layer_cost(spec, spec.layers[index], precision);
    auto alike = std::ranges::find(inner_, layer, &AlikeLayers::each);
    if (alike == inner_.end()) alike = inner_.insert(alike, {layer, 0});
    ++alike->count;
    count_sizes(layer);
  }
  count_sizes(last_);
  // Blocks of one kind share their memory.
  std::set blocks{last_.mixer_floats, last_.feed_forward_floats};
  for (const auto& [layer, count] : inner_)
    blocks.insert({layer.mixer_floats, layer.feed_forward_floats});
  row_bytes_ = 4 * std::reduce(blocks.begin(), blocks.end(), std::int64_t{3} * spec.hidden_size);
  for (const AdapterSpec& adapter : spec.adapters) {
    weight_bytes_ +=
        MatrixCost::of(adapter.padded_weights / kGroup, kGroup, at_least_int8(precision)).bytes *
        layers_ / (last + 1);
  }
}

void ModelCost::count_sizes(const LayerCost& layer) {
  const MatrixCost dense = layer.caching + layer.shared;
  const std::int64_t always_used = dense.weights + layer.vector_parameters;
  parameters_ += always_used + layer.experts * layer.expert.weights;
  active_parameters_ += always_used + layer.experts_per_row * layer.expert.weights;
  weight_bytes_ += dense.bytes + layer.experts * layer.expert.bytes;
  kv_bytes_per_token_ += layer.key_bytes;
  state_bytes_ += layer.state_bytes;
  state_operations_ += layer.state_operations;
}

Load ModelCost::trunk(int rows) const {
  Load load = multiply(last_.caching, rows);
  for (const auto& [layer, count] : inner_) {
    load += times(multiply(layer.caching, rows), count);
    load += times(finish_layer(layer, rows), count);
  }
  return load;
}

Load ModelCost::readout(int rows) const {
  return finish_layer(last_, rows) += multiply(head_, rows);
}

Load ModelCost::attention(const RowRun& run) const {
  Load load = attend(last_, run.position + run.rows - run.read_rows(), run.read_rows());
  for (const auto& [layer, count] : inner_) {
    load += times(attend(layer, run.position, run.rows), count);
  }
  if (run.rows > 0) {
    load +=
        {2 * static_cast<double>(state_bytes_), static_cast<double>(state_operations_ * run.rows)};
  }
  return load;
}

}  // namespace tandem
