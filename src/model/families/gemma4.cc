// Gemma 4: Gemma 3's norms, and as the config asks: an input of its own for each layer, last layers
// that read earlier ones' caches, and experts beside the MLP.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>

#include "model/families/decoder.h"

namespace tandem {
namespace {

struct Gemma4Spec {
  NormSpec norm;
  SelfAttention::Spec attention;
  GatedMlp::Spec mlp;
  std::optional<Experts::Spec> experts;
  int index = 0;
  int input_size = 0;  // of each layer's own input, if there are any
  int input_vocab_size = 0;
  int layers = 0;
};

// Works out every layer's own input from the embedding. They ride behind the hidden state.
class LayerInputs {
 public:
  LayerInputs(const LayerKit& model, const Gemma4Spec& spec)
      : table_(model.table("embed_tokens_per_layer.weight", spec.input_vocab_size,
                           spec.layers * spec.input_size)),
        projection_(model, model.hidden_size, {{"per_layer_model_projection", table_.columns}}),
        norm_{spec.input_size,
              load_norm(model.weights, "per_layer_projection_norm", spec.input_size, spec.norm)},
        input_(model.activations("input", model.hidden_size)),
        found_(model.space.tensor("layer embeddings", table_.columns)) {}

  void operator()(const Tensor& x, const Tensor& out, StepContext& step) const {
    Backend& backend = step.backend();
    const float scale = 1 / std::sqrt(static_cast<float>(x.columns));
    projection_(Input{x}.into(input_, step), Store{.out = out, .scale = scale}, step);
    backend.normalize_heads(step.rows_of(out), norm_);
    backend.embed(step.tokens(), table_, std::sqrt(static_cast<float>(norm_.size)), found_);
    backend.add(step.rows_of(out), found_);
  }

 private:
  StoredTensor table_;
  Projection projection_;
  HeadNorm norm_;
  Activations input_;
  Tensor found_;
};

// The branch through which a layer takes its own input.
class LayerInputGate {
 public:
  LayerInputGate(const LayerKit& kit, const Gemma4Spec& spec)
      : gate_(kit, kit.hidden_size, {{"per_layer_input_gate", spec.input_size}}),
        output_(kit, "per_layer_projection", spec.input_size, false),
        norm_(kit, "post_per_layer_input_norm", spec.norm),
        input_(kit.activations("input", kit.hidden_size)),
        gates_(kit.space.tensor("gates", spec.input_size)) {}

  Branch operator()(const Tensor& x, const Tensor& own_input, StepContext& step) const {
    const Tensor gates = gate_.into(gates_, Input{x}.into(input_, step), step);
    step.backend().activate(gates, {Nonlinearity::kGeluTanh});
    step.backend().multiply(gates, own_input, {gates, false, 1 / std::numbers::sqrt2_v<float>});
    return norm_(output_(gates, step), step);
  }

 private:
  Projection gate_;
  OutputProjection output_;
  OutputNorm norm_;
  Activations input_;
  Tensor gates_;
};

class ExpertsBesideMlp {
 public:
  ExpertsBesideMlp(const LayerKit& kit, const Gemma4Spec& spec)
      : post_mlp_norm_(kit, "post_feedforward_layernorm_1", spec.norm),
        router_norm_{kit.weights.vector("router.scale", kit.hidden_size), spec.norm.epsilon},
        pre_norm_(kit, "pre_feedforward_layernorm_2", spec.norm),
        experts_(pre_norm_.feeding(kit), *spec.experts),
        post_norm_(kit, "post_feedforward_layernorm_2", spec.norm),
        sum_(kit.space.tensor("MLP and experts", kit.hidden_size)) {}

  Tensor operator()(const Tensor& x, const Branch& mlp, StepContext& step) const {
    step.store(sum_, post_mlp_norm_(mlp, step));
    step.add(sum_, post_norm_(experts_(pre_norm_(x), {x, router_norm_}, step), step));
    return sum_;
  }

 private:
  OutputNorm post_mlp_norm_;
  RmsNorm router_norm_;
  Norm pre_norm_;
  Experts experts_;
  OutputNorm post_norm_;
  Tensor sum_;
};

class Gemma4Layer final : public Layer {
 public:
  Gemma4Layer(const LayerKit& kit, const Gemma4Spec& spec)
      : hidden_size_(kit.hidden_size),
        input_size_(spec.input_size),
        index_(spec.index),
        input_norm_(kit, "input_layernorm", spec.norm),
        attention_(input_norm_.feeding(kit), spec.attention),
        post_attention_norm_(kit, "post_attention_layernorm", spec.norm),
        pre_mlp_norm_(kit, "pre_feedforward_layernorm", spec.norm),
        mlp_(pre_mlp_norm_.feeding(kit), spec.mlp),
        post_mlp_norm_(kit, "post_feedforward_layernorm", spec.norm),
        scalar_(kit.weights.vector("layer_scalar", 1)) {
    if (spec.experts) experts_.emplace(kit, spec);
    if (input_size_ > 0) input_gate_.emplace(kit, spec);
    if (input_size_ > 0 && index_ == 0) layer_inputs_.emplace(kit.model(), spec);
  }

  void begin(StepContext& step, const Tensor& row) const override {
    if (layer_inputs_) (*layer_inputs_)(row.slice_columns(0, hidden_size_), inputs_in(row), step);
  }

  void forward(StepContext& step, const Tensor& row) const override {
    const Tensor x = row.slice_columns(0, hidden_size_);
    step.add(x, post_attention_norm_(attention_(input_norm_(x), step), step));
    const Branch mlp = mlp_(pre_mlp_norm_(x), step);
    experts_ ? post_mlp_norm_.add(x, (*experts_)(x, mlp, step), step)
             : step.add(x, post_mlp_norm_(mlp, step));
    if (input_gate_)
      step.add(x, (*input_gate_)(x, inputs_in(row).slice_columns(index_ * input_size_, input_size_),
                                 step));
    step.backend().multiply(step.rows_of(x), scalar_.in_every_row(), {x});
  }

 private:
  Tensor inputs_in(const Tensor& row) const {
    return row.slice_columns(hidden_size_, row.columns - hidden_size_);
  }

  int hidden_size_;
  int input_size_;
  int index_;
  std::optional<LayerInputs> layer_inputs_;
  Norm input_norm_;
  SelfAttention attention_;
  OutputNorm post_attention_norm_;
  Norm pre_mlp_norm_;
  GatedMlp mlp_;
  std::optional<ExpertsBesideMlp> experts_;
  OutputNorm post_mlp_norm_;
  std::optional<LayerInputGate> input_gate_;
  Vector scalar_;
};

void read_head_shape(Config& config, std::string_view size_key, int usual_size,
                     std::string_view count_key, HeadShape& heads) {
  heads.head_size = read_head_size(config, size_key, usual_size);
  if (heads.head_size % 2 != 0) config.refuse(size_key, "a head's size must be even");
  if (!count_key.empty()) heads.cache_heads = read_head_count(config, count_key, heads.cache_heads);
  if (heads.query_heads % heads.cache_heads != 0)
    config.refuse(count_key, "it must divide num_attention_heads");
}

// Newer configs list each such layer.
HeadShape read_global_heads(Config& config, const HeadShape& usual, bool keys_are_values,
                            std::span<const std::optional<int>> windows) {
  HeadShape global = usual;
  config.skip({"global_head_dim", "num_global_key_value_heads"});
  if (!config.mentions("per_layer_config")) {
    read_head_shape(config, "global_head_dim", 512,
                    keys_are_values ? "num_global_key_value_heads" : "", global);
    return global;
  }
  std::vector<HeadShape> shapes(windows.size(), usual);
  std::optional<Config> listed = config.section("per_layer_config");
  for (const std::string& key : listed ? listed->keys() : std::vector<std::string>()) {
    std::size_t layer = shapes.size();
    std::from_chars(key.data(), key.data() + key.size(), layer);
    if (layer >= shapes.size()) listed->refuse(key, "there is no such layer");
    std::optional<Config> own = listed->section(key);
    if (!own) continue;
    read_head_shape(*own, "head_dim", usual.head_size, "num_key_value_heads", shapes[layer]);
    for (const std::string& other : own->unused_keys())
      own->refuse(other, "it cannot differ by layer");
  }
  for (std::size_t layer = 0; layer < shapes.size(); ++layer) {
    if (shapes[layer] != (windows[layer] ? usual : shapes.back()))
      config.refuse("per_layer_config", "it may only give all global layers one other shape");
  }
  return shapes.back();
}

// Returns the first layer without a cache of its own.
int read_shared_caches(Config& config, std::span<const std::optional<int>> windows,
                       ModelSpec& model) {
  const int layers = static_cast<int>(windows.size());
  const int first_reader = layers - config.integer("num_kv_shared_layers", 0).value_or(0);
  model.inseparable = {layers, layers};
  for (int layer = layers - 1; layer >= first_reader; --layer) {
    int owner = first_reader - 1;
    while (owner >= 0 && windows[owner] != windows[layer]) --owner;
    if (owner < 0) config.refuse("num_kv_shared_layers", "it must leave a cache of each kind");
    model.inseparable.first = std::min(model.inseparable.first, owner);
    for (const char* unused : {"k_", "v_"})
      model.idle_tensors.push_back(fmt::format("layers.{}.self_attn.{}", layer, unused));
  }
  return first_reader;
}

std::optional<Experts::Spec> read_gemma_experts(Config& config, int hidden_size) {
  // The first is what early configs called the size.
  config.skip(
      {"expert_intermediate_size", "num_experts", "top_k_experts", "moe_intermediate_size"});
  if (!config.flag("enable_moe_block").value_or(false)) return std::nullopt;
  Experts::Spec experts = read_experts(config, "moe_intermediate_size", "top_k_experts");
  experts.names.module = "";
  experts.names.router = "router.proj";
  experts.names.output_scales = "router.per_expert_scale";
  experts.gating = {Gating::kGeluTanh};
  experts.logit_scale = 1 / std::sqrt(static_cast<float>(hidden_size));
  return experts;
}

void read_layer_inputs(Config& config, int usual_size, Gemma4Spec& spec, ModelSpec& model) {
  spec.input_size = config.integer("hidden_size_per_layer_input", 0).value_or(usual_size);
  spec.input_vocab_size = config.integer("vocab_size_per_layer_input", 0).value_or(262144);
  if (spec.input_size == 0) return;
  require_moderate_row(config, "hidden_size_per_layer_input",
                       std::int64_t{spec.layers} * spec.input_size);
  if (spec.input_vocab_size < model.vocab_size)
    config.refuse("vocab_size_per_layer_input", "it must be at least vocab_size");
  model.extra_columns = spec.layers * spec.input_size;
  model.layer_tensors = {{".embed_tokens_per_layer."},
                         {".per_layer_model_projection."},
                         {".per_layer_projection_norm."}};
}

// Where the two kinds' defaults differ.
struct Gemma4Kind {
  int max_positions;
  int window;
  int input_size;
};

ModelSpec read_gemma4_kind(Config& config, const SpecOptions& options, const Gemma4Kind& usual) {
  if (config.text("use_bidirectional_attention") == "all")
    config.refuse("use_bidirectional_attention", "attention must be causal");
  Decoder decoder(config, options,
                  {.max_positions = usual.max_positions,
                   .cache_heads = 4,
                   .head_size = 256,
                   .tied_embeddings = true,
                   .vocab_size = 262144,
                   .query_heads = 8,
                   .gating = Gating::kGeluTanh,
                   .rope = {.usual_section = R"({"sliding_attention": {"rope_theta": 1e4},
                       "full_attention": {"rope_type": "proportional", "rope_theta": 1e6,
                                          "partial_rotary_factor": 0.25}})"}});
  ModelSpec& model = decoder.model;
  model.embedding_scale = std::sqrt(static_cast<float>(model.hidden_size));
  model.logit_cap = read_logit_cap(config);
  auto windows =
      decoder.mixed_windows(usual.window, [](int layer) { return (layer + 1) % 6 != 0; });
  windows.back().reset();
  const bool keys_are_values = config.flag("attention_k_eq_v").value_or(false);
  const HeadShape global = read_global_heads(config, decoder.heads(), keys_are_values, windows);
  const int first_reader = read_shared_caches(config, windows, model);
  const bool bias = config.flag("attention_bias").value_or(false);
  const bool widens = config.flag("use_double_wide_mlp").value_or(false);

  Gemma4Spec spec{.norm = model.norm,
                  .experts = read_gemma_experts(config, model.hidden_size),
                  .layers = decoder.layers()};
  read_layer_inputs(config, usual.input_size, spec, model);
  for (const std::optional<int> window : windows) {
    SelfAttention::Spec& attention = spec.attention;
    attention = decoder.attention(window ? decoder.heads() : global, window);
    attention.qkv_bias = attention.output_bias = bias;
    attention.scale = 1;
    attention.head_norms = model.norm;
    attention.norms_values = true;
    attention.shares_cache = spec.index >= first_reader;
    attention.keys_are_values = keys_are_values && !window;
    spec.mlp = decoder.mlp();
    if (widens && attention.shares_cache) spec.mlp.size *= 2;
    model.layers.emplace_back(
        [spec](const LayerKit& kit) { return std::make_unique<Gemma4Layer>(kit, spec); });
    ++spec.index;
  }
  return model;
}

}  // namespace

ModelSpec read_gemma4(Config& config, const SpecOptions& options) {
  return read_gemma4_kind(config, options, {131072, 512, 256});
}

ModelSpec read_gemma4_unified(Config& config, const SpecOptions& options) {
  return read_gemma4_kind(config, options, {262144, 1024, 0});
}

}  // namespace tandem
