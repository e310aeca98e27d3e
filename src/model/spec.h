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

// A layer in the checkpoint that predicts a further token, and its modules' names.
struct MtpSpec {
  LayerFactory layer;
  std::string block;
  std::string embedding_norm;
  std::string hidden_norm;
  std::string projection;
  std::string final_norm;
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
  std::vector<LayerFactory> layers;
  std::optional<MtpSpec> mtp;  // if the config allows for one; many checkpoints leave it out

  // Around the layers.
  float embedding_scale = 1;
  NormSpec norm;
  bool tied_embeddings = false;
  float logit_scale = 1;

  int max_positions = 0;    // as the config gives it
  int usual_context = 0;    // with RoPE's scaling
  int longest_context = 0;  // that may be asked for
  double score_factor = 1;  // that YaRN gives latent attention
  std::optional<int>
      rope_length;  // the context that RoPE is scaled for, if its angles depend on one

  std::optional<QuantizedSource> quantized;
  std::vector<std::string> idle_tensors;  // parts of the names of those that the model does not run
  std::vector<AdapterSpec> adapters;
  std::vector<std::string> warnings;
};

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
