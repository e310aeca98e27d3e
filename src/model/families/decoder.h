#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/families/families.h"
#include "model/families/rope_keys.h"
#include "model/layers/experts.h"
#include "model/layers/pre_norm_layer.h"
#include "model/layers/self_attention.h"

namespace tandem {

// What transformers assumes for a key that is left out.
struct FamilyDefaults {
  int max_positions = 0;
  std::optional<int> cache_heads;  // else one for each query head
  std::optional<int> head_size;    // else the hidden size, divided among the heads
  std::optional<int> mlp_size;     // else it must be given
  double norm_epsilon = 1e-6;
  double rope_theta = 10000;
  double rotary_share = 1;  // of a head
  bool tied_embeddings = false;
  std::optional<int> vocab_size;  // else these two must be given
  std::optional<int> query_heads;
  Gating::Kind gating = Gating::kSilu;
  RopeUse rope;  // its last three members
};

// Reads the keys that decoder-only families share. A family takes its modules' specs from it,
// changes what is its own, and adds a layer to `model` for each of layers().
class Decoder {
 public:
  Decoder(Config& config, const SpecOptions& options, const FamilyDefaults& defaults);

  int layers() const { return layers_; }
  const HeadShape& heads() const { return heads_; }
  // With the RoPE of layers that have such a window.
  SelfAttention::Spec attention(std::optional<int> window = std::nullopt);
  // The same for heads of another shape, which all layers with such a window must have.
  SelfAttention::Spec attention(const HeadShape& heads, std::optional<int> window);
  // The same, with biases if `attention_bias` says so.
  SelfAttention::Spec attention_with_bias_key(std::optional<int> window = std::nullopt);
  GatedMlp::Spec mlp() const { return {.size = mlp_size_, .gating = {gating_}}; }
  // For latent attention, which sets the size itself.
  RopeSpec latent_rope(int size);
  // For each layer, whether the list `key` gives it one of the types `chosen`, and not of `rest`.
  using Types = std::initializer_list<std::string_view>;
  std::optional<std::vector<bool>> layers_of_type(Types chosen, Types rest = {"full_attention"},
                                                  std::string_view key = "layer_types");
  // Each layer's, by `layer_types` or else by `slides`. The window is `sliding_window`, or `usual`.
  std::vector<std::optional<int>> mixed_windows(int usual,
                                                const std::function<bool(int layer)>& slides);
  // Each layer's, by `use_sliding_window` and `sliding_window`. Without `layer_types`, the layers
  // for which `slides` is true have one.
  std::vector<std::optional<int>> windows(const std::function<bool(int layer)>& slides);

  // Adds a PreNormLayer.
  void add_layer(const auto& mixer, const auto& feed_forward) {
    model.layers.push_back(pre_norm_layer(model.norm, mixer, feed_forward));
  }

  ModelSpec model;

 private:
  const RopeSpec& rope(int size, std::optional<int> head_size, bool sliding);

  Config& config_;
  const SpecOptions& options_;
  int layers_ = 0;
  int mlp_size_ = 0;
  HeadShape heads_;
  Gating::Kind gating_;
  double rotary_share_;
  RopeUse usual_rope_;
  std::optional<RopeSpec> full_rope_;
  std::optional<RopeSpec> sliding_rope_;
};

// Within bounds that keep every size within an int. No published model comes near them.
int read_layer_count(Config& config, std::string_view key);
int read_head_count(Config& config, std::string_view key, std::optional<int> usual = std::nullopt);
int read_width(Config& config, std::string_view key, std::optional<int> usual = std::nullopt);
int read_head_size(Config& config, std::string_view key, int usual);
int read_key_budget(Config& config, std::string_view key);
int read_kernel_size(Config& config, std::string_view key);
// Of the rows between layers, with their extra columns.
void require_moderate_row(Config& config, std::string_view key, std::int64_t columns);
// `sliding_window`, which is `usual` when absent and off when null.
std::optional<int> read_window(Config& config, int usual = 4096);
// How many experts there are, how many a row takes, and their size.
Experts::Spec read_experts(Config& config, std::string_view size_key,
                           std::string_view per_row_key = "num_experts_per_tok");
std::optional<float> read_logit_cap(Config& config);

}  // namespace tandem
