#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/layer.h"

namespace tandem {

struct NormSpec {
  float epsilon = 0;
  float offset = 0;  // added to the stored weights
};

struct ModelSpec;

struct LayerRange {
  int first = 0;
  int end = 0;

  static LayerRange all(const ModelSpec& spec);
  int size() const { return end - first; }
  bool contains(int layer) const { return layer >= first && layer < end; }
};

// What a checkpoint calls the language model's modules.
struct TensorNames {
  std::string embedding = "embed_tokens";
  std::string layers = "layers";
  std::string final_norm = "norm";  // empty if the last layer does that itself
  std::string head;                 // if it lies beside those, and is not the usual lm_head
};

// Tensors outside `layers` that a layer loads.
struct LayerTensors {
  static constexpr int kLast = -1;

  std::string part;  // of their names, with a dot at the end
  int layer = 0;
};

// A layer in the checkpoint that predicts a further token, and its modules' names.
struct MtpSpec {
  LayerFactory layer;
  std::string block;
  std::string embedding_norm;
  std::string hidden_norm;
  std::string projection;
  std::string final_norm;
  // If so, `layer` does it all, on an embedding with one of the model's whole rows behind it, and
  // leaves such a row there.
  bool takes_whole_rows = false;
};

struct AdapterSpec {
  AdapterSource source;
  std::optional<int> context;
  std::optional<LinearScaling> rope_scaling;  // instead of the model's
  std::int64_t padded_weights = 0;            // as many as its panels hold
};

// The size of a quantized model depends on each tensor's format.
struct QuantizedSource {
  Quantization quantization;
  Checkpoint checkpoint;
};

// A model as config.json and the command line describe it, without its weights.
struct ModelSpec {
  std::string family;
  int vocab_size = 0;
  int hidden_size = 0;
  // Behind its hidden state, a row has this many more columns on its way through the layers, such
  // as further residual streams. The first layer fills them.
  int extra_columns = 0;
  int row_size() const { return hidden_size + extra_columns; }
  std::vector<LayerFactory> layers;
  // Layers that must lie on one back end, since they share a cache or are looped.
  LayerRange inseparable;
  int passes = 1;              // through those, each with caches and states of its own
  std::optional<MtpSpec> mtp;  // if the config allows for one; many checkpoints leave it out

  // Around the layers.
  float embedding_scale = 1;
  NormSpec norm;
  bool tied_embeddings = false;
  float logit_scale = 1;
  std::optional<float> logit_cap;  // a soft one
  int padding_tokens = 0;          // rows of the stored embedding and head, behind the vocabulary

  int max_positions = 0;    // as the config gives it
  int usual_context = 0;    // with RoPE's scaling
  int longest_context = 0;  // that may be asked for
  double score_factor = 1;  // that YaRN gives latent attention
  std::optional<int>
      rope_length;  // the context that RoPE is scaled for, if its angles depend on one

  bool has_rope = true;        // else nothing can stretch its context
  bool rope_stretches = true;  // not if it leaves some of its frequencies at zero

  TensorNames names;
  std::vector<LayerTensors> layer_tensors;
  std::optional<QuantizedSource> quantized;
  std::vector<std::string> idle_tensors;  // parts of the names of those that the model does not run
  std::vector<AdapterSpec> adapters;
  std::vector<std::string> warnings;
};

inline LayerRange LayerRange::all(const ModelSpec& spec) {
  return {0, static_cast<int>(spec.layers.size())};
}

struct RopeOverride {
  std::optional<std::string> type;
  std::optional<double> factor;
  std::optional<int> original_length;  // of YaRN
};

struct SpecOptions {
  std::optional<int> max_total_tokens;  // some kinds of RoPE depend on it
  RopeOverride rope;
  std::vector<AdapterSource> adapters;
  bool generates = true;  // else only its hidden states are read, and it needs no head
};

}  // namespace tandem
