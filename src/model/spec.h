#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kernels/paged_cache.h"
#include "kernels/rope.h"

namespace tandem {

struct LayerSpec {
  std::optional<int> window;  // how many positions a row sees, its own included
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
};

// Everything in config.json that shapes the arithmetic.
struct ModelSpec {
  std::string family;
  int vocab_size = 0;
  int hidden_size = 0;
  int mlp_size = 0;
  int max_positions = 0;
  HeadShape heads;
  float norm_epsilon = 0;
  RopeSpec rope;
  bool tied_embeddings = false;
  std::vector<LayerSpec> layers;
  std::vector<std::string> unknown_keys;  // which transformers ignores for this family too

  // The widest window, if every layer has one.
  std::optional<int> window() const;
  // The weights in the layers' matrices, each of which a row multiplies once.
  std::int64_t layer_weights() const;
};

// Throws, naming the key, for a model that Tandem cannot run as its makers meant.
ModelSpec read_model_spec(const std::filesystem::path& folder);

}  // namespace tandem
