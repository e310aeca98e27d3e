#include <algorithm>

#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {
namespace {

// Both keep RoPE for each kind of layer.
void add_gemma_decoder(ConfigMaker& file, const std::vector<bool>& slides) {
  file.add_dimensions();
  file["num_attention_heads"] = file.required("attention.head_count");
  file["rms_norm_eps"] = file.number("attention.layer_norm_rms_epsilon").value_or(1e-6);
  file.add_layer_types(slides, "sliding_attention", "full_attention");
  if (const auto window = file.count("attention.sliding_window")) file["sliding_window"] = window;
  if (const auto cap = file.number("final_logit_softcapping"); cap > 0)
    file["final_logit_softcapping"] = *cap;
}

// Each key's second name is Ollama's.
void add_gemma_rope(ConfigMaker& file, Json global) {
  global["rope_theta"] =
      file.number("rope.freq_base").value_or(file.number("rope.global.freq_base").value_or(1e6));
  const double local =
      file.number("rope.freq_base_swa").value_or(file.number("rope.local.freq_base").value_or(1e4));
  file["rope_parameters"] = {
      {"full_attention", std::move(global)},
      {"sliding_attention", {{"rope_type", "default"}, {"rope_theta", local}}}};
}

// Dimensions that do not rotate have a huge divisor.
Json make_proportional_rope(const ConfigMaker& file) {
  const std::vector<float> divisors = file.rope_factors("rope_freqs.weight");
  if (divisors.empty()) return {{"rope_type", "default"}};
  const auto still = std::ranges::find_if(divisors, [](float each) { return each != 1; });
  if (std::any_of(still, divisors.end(), [](float each) { return each < 1e20F; })) {
    fail("{}: rope_freqs.weight scales RoPE, which Gemma 4 does not. Use another file",
         file.files().origin());
  }
  // The count is found again by rounding down.
  const double rotated = static_cast<double>(still - divisors.begin()) + 0.25;
  return {{"rope_type", "proportional"},
          {"partial_rotary_factor", std::min(1.0, rotated / static_cast<double>(divisors.size()))}};
}

void add_gemma4_attention(ConfigMaker& file, const std::vector<bool>& slides) {
  std::vector<bool> global = slides;
  global.flip();
  const std::int64_t global_heads = file.count_among("attention.head_count_kv", global);
  const std::int64_t heads = file.count_among("attention.head_count_kv", slides);
  file["num_key_value_heads"] = heads > 0 ? heads : global_heads;
  file["head_dim"] = file.required("attention.key_length_swa");
  file["global_head_dim"] = file.required("attention.key_length");
  if (file.count("rope.dimension_count_swa", file["head_dim"]) != file["head_dim"])
    file.refuse("rope.dimension_count_swa", "it must be the size of a head");
  const auto first = std::ranges::find(global, true) - global.begin();
  const bool reuses_keys =
      file.has_tensor(first, "attn_k.weight") && !file.has_tensor(first, "attn_v.weight");
  file["attention_k_eq_v"] = reuses_keys;
  if (reuses_keys) file["num_global_key_value_heads"] = global_heads;
}

void add_gemma4_feed_forward(ConfigMaker& file, std::int64_t shared_layers) {
  std::vector<bool> shares(file.layers());
  std::fill(shares.end() - shared_layers, shares.end(), true);
  const std::int64_t shared_size = file.count_among("feed_forward_length", shares);
  shares.flip();
  const std::int64_t size = file.count_among("feed_forward_length", shares);
  file["intermediate_size"] = size;
  file["use_double_wide_mlp"] = shared_size == 2 * size;
  file["enable_moe_block"] = file.has_experts();
  if (!file.has_experts()) return;
  file["num_experts"] = file.count("expert_count");
  file["top_k_experts"] = file.required("expert_used_count");
  file["moe_intermediate_size"] = file.required("expert_feed_forward_length");
}

void name_gemma_norms(ModuleNames& names) {
  names.in_layers["ffn_norm"] = {{"pre_feedforward_layernorm"}};
  names.in_layers["post_ffw_norm"] = {{"post_feedforward_layernorm"}};
}

}  // namespace

// What the file does not record, llama.cpp and Ollama know by the number of layers.
void describe_gemma3(ConfigMaker& file) {
  constexpr int kLayers1b = 26;
  constexpr int kLayers27b = 62;
  std::vector<bool> slides = file.flags_by_layer("attention.sliding_window_pattern");
  if (slides.empty()) {
    const std::int64_t period = file.count("attention.sliding_window_pattern", 6);
    for (int layer = 0; layer < file.layers(); ++layer)
      slides.push_back(file.count("attention.sliding_window") > 0 && (layer + 1) % period != 0);
  }
  add_gemma_decoder(file, slides);
  const std::int64_t heads = file.required("attention.head_count");
  const std::int64_t head_size = file.count("attention.key_length", 256);
  file["model_type"] = "gemma3_text";
  file["intermediate_size"] = file.required("feed_forward_length");
  file["num_key_value_heads"] = file.count("attention.head_count_kv", heads);
  file["head_dim"] = head_size;
  file["query_pre_attn_scalar"] =
      file.layers() == kLayers27b ? file.required("embedding_length") / heads : head_size;

  // Ollama's published files lack the larger models' scaling, and give the 1B a cap that it has
  // not.
  const bool from_ollama = file.has("rope.local.freq_base") ||
                           !file.has("attention.layer_norm_rms_epsilon") ||
                           file.has("mm.tokens_per_image");
  if (from_ollama && file.layers() == kLayers1b) file.erase({"final_logit_softcapping"});
  const bool lost_scaling =
      from_ollama && !file.has("rope.scaling.factor") && file.required("context_length") >= 1 << 17;
  add_gemma_rope(file, lost_scaling ? Json{{"rope_type", "linear"}, {"factor", 8}}
                                    : file.make_rope_scaling("linear"));
}

void describe_gemma4(ConfigMaker& file) {
  const std::vector<bool> slides = file.flags_by_layer("attention.sliding_window_pattern");
  if (slides.empty()) file.refuse("attention.sliding_window_pattern", "it must list the layers");
  const std::int64_t shared_layers = file.count("attention.shared_kv_layers");
  if (shared_layers >= file.layers())
    file.refuse("attention.shared_kv_layers", "it must be below block_count");
  add_gemma_decoder(file, slides);
  file["model_type"] = "gemma4_text";
  file["num_kv_shared_layers"] = shared_layers;
  file["hidden_size_per_layer_input"] = file.count("embedding_length_per_layer_input");
  if (const Tensor* table = file.files().find("per_layer_token_embd.weight"))
    file["vocab_size_per_layer_input"] = table->rows;
  add_gemma4_attention(file, slides);
  add_gemma4_feed_forward(file, shared_layers);
  add_gemma_rope(file, make_proportional_rope(file));
}

void name_gemma3(ModuleNames& names, Config& /*config*/) {
  name_gemma_norms(names);
  names.add_one_to({"output_norm", "attn_norm", "attn_q_norm", "attn_k_norm", "post_attention_norm",
                    "ffn_norm", "post_ffw_norm"});
}

void name_gemma4(ModuleNames& names, Config& config) {
  name_gemma_norms(names);
  names.name_experts("", config.integer("moe_intermediate_size").value_or(0));
  names.outside["per_layer_token_embd"] = {{"model.embed_tokens_per_layer"}};
  names.outside["per_layer_model_proj"] = {{"model.per_layer_model_projection"}};
  names.outside["per_layer_proj_norm"] = {{"model.per_layer_projection_norm"}};
  ModuleNames::Table& table = names.in_layers;
  table["inp_gate"] = {{"per_layer_input_gate"}};
  table["proj"] = {{"per_layer_projection"}};
  table["post_norm"] = {{"post_per_layer_input_norm"}};
  table["layer_output_scale"] = {Module::parameter("layer_scalar")};
  table["pre_ffw_norm_2"] = {{"pre_feedforward_layernorm_2"}};
  table["post_ffw_norm_1"] = {{"post_feedforward_layernorm_1"}};
  table["post_ffw_norm_2"] = {{"post_feedforward_layernorm_2"}};
  table["ffn_gate_inp"] = {{"router.proj"}};
  table["ffn_gate_inp.scale"] = {Module::parameter("router.scale")};
  table["ffn_down_exps.scale"] = {Module::parameter("router.per_expert_scale")};
  table["ffn_gate_inp.per_expert_scale"] = table["ffn_down_exps.scale"];  // Ollama's

  const auto types = config.texts("layer_types").value_or(std::vector<std::string>());
  const std::int64_t size = ModuleNames::read_size(config, "global_head_dim", 512);
  for (int layer = 0; layer < std::ssize(types); ++layer) {
    if (types[layer] == "full_attention")
      ModuleNames::name_attention(names.in_layer[layer], size * names.heads,
                                  size * names.cache_heads);
  }
}

}  // namespace tandem::gguf
