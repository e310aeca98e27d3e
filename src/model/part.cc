#include "model/part.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace tandem {
namespace {

// -1 for a tensor outside the layers.
int layer_of(std::string_view tensor) {
  const std::string_view marker = tensor.starts_with("layers.") ? "layers." : ".layers.";
  int layer = -1;
  if (const std::size_t found = tensor.find(marker); found != tensor.npos) {
    std::from_chars(tensor.data() + found + marker.size(), tensor.data() + tensor.size(), layer);
  }
  return layer;
}

}  // namespace

bool is_idle_tensor(const ModelSpec& spec, std::string_view tensor) {
  return std::ranges::any_of(
      spec.idle_tensors, [&](const std::string& part) { return tensor.find(part) != tensor.npos; });
}

bool ModelPart::holds(const ModelSpec& spec, std::string_view tensor) const {
  if (is_idle_tensor(spec, tensor)) return false;
  const int layer = layer_of(tensor);
  return LayerRange::all(spec).contains(layer) ? layers.contains(layer) : ends;
}

bool is_mtp_tensor(const ModelSpec& spec, std::string_view tensor) {
  if (!spec.mtp) return false;
  const auto& [layer, block, embedding_norm, hidden_norm, projection, final_norm] = *spec.mtp;
  return std::ranges::any_of(
      std::array{&block, &embedding_norm, &hidden_norm, &projection, &final_norm},
      [&](const std::string* module) { return tensor.starts_with(*module + "."); });
}

}  // namespace tandem
