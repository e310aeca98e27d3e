#pragma once

#include <string_view>

#include "model/spec.h"

namespace tandem {

// Whether the layers before `layer` may lie on another back end than the rest.
bool can_cut_before(const ModelSpec& spec, int layer);
// The shortest runs of layers into which the model can be cut.
std::vector<LayerRange> smallest_stages(const ModelSpec& spec);
int passes_through(const ModelSpec& spec, int layer);

// The head then reads what leaves the last of these.
void keep_first_layers(ModelSpec& spec, int count);

struct LayerRun {
  int layer = 0;
  int pass = 0;
};

// The order in which a step goes through those layers.
std::vector<LayerRun> runs_through(const ModelSpec& spec, LayerRange range);

// What one rank holds of a model.
struct ModelPart {
  LayerRange layers;
  bool ends = false;  // the embedding, the final norm and the head
  TensorShare share;  // of those, and of the layers

  static ModelPart whole(const ModelSpec& spec) { return {LayerRange::all(spec), true}; }
  // Of a checkpoint or an adapter. Tensors that fit nowhere go with the ends, so that they are
  // noticed.
  bool holds(const ModelSpec& spec, std::string_view tensor) const;
};

bool is_idle_tensor(const ModelSpec& spec, std::string_view tensor);
bool is_mtp_tensor(const ModelSpec& spec, std::string_view tensor);

}  // namespace tandem
