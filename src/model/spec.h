#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/stored_tensor.h"
#include "checkpoint/adapter.h"
#include "kernels/latent.h"
#include "kernels/paged_cache.h"
#include "kernels/recurrent_state.h"
#include "kernels/rope_table.h"
#include "kernels/routing.h"

namespace tandem {

// Multi-head latent attention: keys and values follow from one short cached vector.
struct LatentSpec : LatentShape {
  std::optional<int> query_rank;
};

struct ExpertSpec {
  Routing routing;
  bool biased = false;  // the router has a bias that sways its choice
  int size = 0;         // of each one's MLP
  int shared_size = 0;  // of an MLP that every row passes
  bool shared_gate = false;
};

struct LayerSpec {
  std::optional<int> window;  // how many positions a row sees, its own included
  int rope = 0;               // an index into ModelSpec::ropes
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
  bool input_norm = true;
  bool cache_only = false;  // no row gets further, so the feed-forward block is not loaded
  int input_size = 0;       // of plain attention, if it is not the hidden size
  // Layers that have one of these all have the same.
  std::optional<LatentSpec> latent;     // instead of plain attention
  std::optional<DeltaShape> recurrent;  // likewise
  std::optional<ExpertSpec> experts;    // instead of one MLP
};

// A layer in the checkpoint that predicts a further token, and its modules' names.
struct MtpSpec {
  LayerSpec layer;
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

// Everything in config.json and on the command line that shapes the arithmetic.
struct ModelSpec {
  std::string family;
  int vocab_size = 0;
  int hidden_size = 0;
  int mlp_size = 0;
  HeadShape heads;
  float norm_epsilon = 0;
  float norm_offset = 0;  // added to the norms' stored weights
  bool tied_embeddings = false;
  std::vector<LayerSpec> layers;
  std::optional<MtpSpec> mtp;  // if the config allows for one; many checkpoints leave it out

  int max_positions = 0;    // as the config gives it
  int usual_context = 0;    // with RoPE's scaling
  int longest_context = 0;  // that may be asked for
  std::vector<RopeSpec> ropes;
  double latent_score_factor = 1;  // from YaRN

  std::optional<BlockShape> f8_block;
  std::vector<std::string> idle_tensors;  // parts of the names of those that the model does not run
  std::vector<AdapterSpec> adapters;
  std::vector<std::string> warnings;

  // The widest window, if every layer has one.
  std::optional<int> window() const;
  int recurrent_layers() const;
  int attention_layers() const { return static_cast<int>(layers.size()) - recurrent_layers(); }
  DeltaShape recurrent_shape() const;
};

struct RopeOverride {
  std::optional<std::string> type;
  std::optional<double> factor;
};

struct SpecOptions {
  std::optional<int> max_total_tokens;  // some kinds of RoPE depend on it
  RopeOverride rope;
  std::vector<AdapterSource> adapters;
};

// Throws, naming the key, for a model that Tandem cannot run as its makers meant.
ModelSpec read_model_spec(const std::filesystem::path& folder, const SpecOptions& options = {});

}  // namespace tandem
