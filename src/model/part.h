#pragma once

#include <string_view>

#include "model/spec.h"

namespace tandem {

struct LayerRange {
  int first = 0;
  int end = 0;

  static LayerRange all(const ModelSpec& spec) { return {0, static_cast<int>(spec.layers.size())}; }
  int size() const { return end - first; }
  bool contains(int layer) const { return layer >= first && layer < end; }
};

// What one rank holds of a model.
struct ModelPart {
  LayerRange layers;
  bool ends = false;  // the embedding, the final norm and the head

  static ModelPart whole(const ModelSpec& spec) { return {LayerRange::all(spec), true}; }
  // Of a checkpoint or an adapter. Tensors that fit nowhere go with the ends, so that they are
  // noticed.
  bool holds(const ModelSpec& spec, std::string_view tensor) const;
};

bool is_idle_tensor(const ModelSpec& spec, std::string_view tensor);
bool is_mtp_tensor(const ModelSpec& spec, std::string_view tensor);

}  // namespace tandem
