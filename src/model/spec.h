#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kernels/paged_cache.h"
#include "kernels/rope.h"

namespace tandem {

// Multi-head latent attention: keys and values are rebuilt from one short cached vector.
struct LatentSpec {
  std::optional<int> query_rank;
  int rank = 0;
  int plain_size = 0;  // the part of a query or key that RoPE leaves alone
  int rope_size = 0;
  int value_size = 0;
};

struct ExpertSpec {
  int routed = 0;
  int per_token = 0;
  int shared = 0;
  int size = 0;  // of each one's MLP
};

struct LayerSpec {
  std::optional<int> window;  // how many positions a row sees, its own included
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
  std::optional<LatentSpec> latent;   // instead of plain attention
  std::optional<ExpertSpec> experts;  // instead of one MLP
};

// Everything in config.json that shapes the arithmetic.
struct ModelSpec {
  std::string family;
  bool runnable = true;  // else only its sizes have been read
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
};

// Throws, naming the key, for a model that Tandem cannot run as its makers meant.
ModelSpec read_model_spec(const std::filesystem::path& folder);
// The same, but it also takes some families that can be sized and not run.
ModelSpec read_model_sizes(const std::filesystem::path& folder);

}  // namespace tandem
