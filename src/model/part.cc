#include "model/part.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"

namespace tandem {
namespace {

std::string between_dots(std::string_view name) { return "." + std::string(name) + "."; }

// -1 for a tensor outside the layers.
int layer_of(const ModelSpec& spec, std::string_view name) {
  const std::string tensor = between_dots(name);
  for (const auto& [part, layer] : spec.layer_tensors) {
    if (tensor.find(part) == tensor.npos) continue;
    return layer == LayerTensors::kLast ? LayerRange::all(spec).end - 1 : layer;
  }
  const std::string marker = "." + spec.names.layers + ".";
  int layer = -1;
  if (const std::size_t found = tensor.find(marker); found != tensor.npos) {
    std::from_chars(tensor.data() + found + marker.size(), tensor.data() + tensor.size(), layer);
  }
  return layer;
}

}  // namespace

bool can_cut_before(const ModelSpec& spec, int layer) {
  return layer <= spec.inseparable.first || layer >= spec.inseparable.end;
}

std::vector<LayerRange> smallest_stages(const ModelSpec& spec) {
  std::vector<LayerRange> stages;
  for (int layer = 0; layer < std::ssize(spec.layers); ++layer) {
    if (can_cut_before(spec, layer)) stages.push_back({layer, layer});
    ++stages.back().end;
  }
  return stages;
}

int passes_through(const ModelSpec& spec, int layer) {
  return spec.inseparable.contains(layer) ? spec.passes : 1;
}

std::vector<LayerRun> runs_through(const ModelSpec& spec, LayerRange range) {
  TANDEM_ASSERT(can_cut_before(spec, range.first) && can_cut_before(spec, range.end));
  std::vector<LayerRun> runs;
  for (const LayerRange stage : smallest_stages(spec)) {
    if (!range.contains(stage.first)) continue;
    for (int pass = 0; pass < passes_through(spec, stage.first); ++pass) {
      for (int layer = stage.first; layer < stage.end; ++layer) runs.push_back({layer, pass});
    }
  }
  return runs;
}

void keep_first_layers(ModelSpec& spec, int count) {
  if (spec.passes > 1 && !can_cut_before(spec, count)) {
    fail("layers {} to {} are looped. Take all of them, or none", spec.inseparable.first,
         spec.inseparable.end - 1);
  }
  for (const auto& [part, layer] : spec.layer_tensors) {
    if (layer >= count) spec.idle_tensors.push_back(part);
  }
  for (; std::ssize(spec.layers) > count; spec.layers.pop_back())
    spec.idle_tensors.push_back(fmt::format(".{}.{}.", spec.names.layers, spec.layers.size() - 1));
  spec.inseparable.end = std::min(spec.inseparable.end, count);
}

bool is_idle_tensor(const ModelSpec& spec, std::string_view tensor) {
  const std::string dotted = between_dots(tensor);
  return std::ranges::any_of(
      spec.idle_tensors, [&](const std::string& part) { return dotted.find(part) != dotted.npos; });
}

bool ModelPart::holds(const ModelSpec& spec, std::string_view tensor) const {
  if (is_idle_tensor(spec, tensor)) return false;
  const int layer = layer_of(spec, tensor);
  return LayerRange::all(spec).contains(layer) ? layers.contains(layer) : ends;
}

bool is_mtp_tensor(const ModelSpec& spec, std::string_view tensor) {
  if (!spec.mtp) return false;
  const auto& [layer, block, embedding_norm, hidden_norm, projection, final_norm, whole_rows] =
      *spec.mtp;
  return std::ranges::any_of(
      std::array{&block, &embedding_norm, &hidden_norm, &projection, &final_norm},
      [&](const std::string* module) { return tensor.starts_with(*module + "."); });
}

}  // namespace tandem
