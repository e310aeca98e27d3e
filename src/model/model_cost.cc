#include "model/model_cost.h"

#include <algorithm>
#include <cmath>
#include <limits>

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
  const CountingBackend::Work& work = layer.work;
  Load load = multiply(work.matrices - layer.caching, rows);
  if (work.experts > 0) {
    const double passed_over = std::pow(1 - 1.0 * work.experts_per_row / work.experts, rows);
    const Load expert = multiply(work.expert, rows);
    load +=
        {expert.bytes * work.experts * (1 - passed_over), expert.operations * work.experts_per_row};
  }
  return load;
}

Load attend(const LayerCost& layer, int position, int rows) {
  if (rows == 0) return {};
  const double window = layer.work.window.value_or(std::numeric_limits<int>::max());
  const auto keys_seen_before = [&](double end) {
    const double growing = std::min(end, window);
    return growing * (growing + 1) / 2 + (end - growing) * window;
  };
  const double end = position + rows;
  const CountingBackend::Work& work = layer.work;
  return {std::min(end, window + rows - 1) * static_cast<double>(work.key_bytes) +
              end * static_cast<double>(work.index_bytes),
          (keys_seen_before(end) - keys_seen_before(position)) *
                  static_cast<double>(work.key_operations) +
              (position + end + 1) / 2 * rows * static_cast<double>(work.index_operations)};
}

}  // namespace

int RowRun::read_rows() const { return std::clamp(position + rows - first_read, 0, rows); }

ModelCost::ModelCost(const ModelProfile& profile, const ModelPart& part)
    : layers_(part.layers.size()),
      weight_bytes_(profile.adapter_bytes * layers_ / profile.layers()) {
  if (part.ends) {
    head_ = profile.head;
    vocab_size_ = profile.vocab_size;
    parameters_ = profile.end_parameters + profile.lookup_parameters;
    active_parameters_ = profile.end_parameters;
    weight_bytes_ += head_.bytes;
  }
  const auto add = [&](std::vector<AlikeLayers>& layers, int first, int end) {
    std::vector<int> counts(profile.kinds.size());
    for (int index = first; index < end; ++index) ++counts[profile.kind_of[index]];
    for (std::size_t kind = 0; kind < counts.size(); ++kind) {
      if (counts[kind] == 0) continue;
      layers.push_back({profile.kinds[kind], counts[kind] * profile.kinds[kind].passes});
      count_sizes(profile.kinds[kind], counts[kind]);
    }
  };
  const auto [first, end] = part.layers;
  add(inner_, first, std::min(end, profile.last_updating_layer));
  add(outer_, std::max(first, profile.last_updating_layer), end);
}

void ModelCost::count_sizes(const LayerCost& layer, int count) {
  const CountingBackend::Work& work = layer.work;
  const std::int64_t passed_over = (work.experts - work.experts_per_row) * work.expert.weights;
  parameters_ += count * (layer.parameters + layer.lookup_parameters);
  active_parameters_ += count * (layer.parameters - passed_over);
  weight_bytes_ += count * layer.weight_bytes;
  kv_bytes_per_token_ += count * layer.cached_bytes;
  state_bytes_ += count * layer.state_bytes;
  state_operations_ += work.state_operations * count * layer.passes;
  exchanged_bytes_ += count * layer.exchanged_bytes;
}

Load ModelCost::trunk(int rows) const {
  Load load;
  for (const auto& [layer, count] : outer_) load += times(multiply(layer.caching, rows), count);
  for (const auto& [layer, count] : inner_) {
    load += times(multiply(layer.caching, rows), count);
    load += times(finish_layer(layer, rows), count);
  }
  return load;
}

Load ModelCost::readout(int rows) const {
  Load load = multiply(head_, rows);
  for (const auto& [layer, count] : outer_) load += times(finish_layer(layer, rows), count);
  return load;
}

Load ModelCost::attention(const RowRun& run) const {
  Load load;
  for (const auto& [layer, count] : outer_) {
    load += times(attend(layer, run.position + run.rows - run.read_rows(), run.read_rows()), count);
  }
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
