#include "checkpoint/gguf/model_config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "checkpoint/gguf/architecture.h"
#include "ops/stored_values.h"

namespace tandem::gguf {
namespace {

constexpr std::int64_t kMostBlocks = 1024;
constexpr std::int64_t kLongestHead = 1024;

// Where a key is absent, it takes what llama.cpp does, which may not be transformers' default.
class ConfigMaker {
 public:
  explicit ConfigMaker(const Files& files)
      : files_(files), metadata_(files.metadata()), architecture_(find_architecture(metadata_)) {}

  Json make() {
    refuse_unsupported();
    add_decoder();
    switch (architecture_.kind) {
      case Architecture::kLlama:
        add_llama();
        break;
      case Architecture::kSmolLm3:
        add_smollm3();
        break;
      case Architecture::kGranite:
        add_granite();
        break;
      case Architecture::kQwen2:
        config_["model_type"] = "qwen2";
        break;
      case Architecture::kQwen3:
        add_qwen3();
        break;
      case Architecture::kQwen35:
        add_qwen35();
        break;
      case Architecture::kDeepSeek:
        add_deepseek();
        break;
    }
    add_rope();
    return std::move(config_);
  }

 private:
  std::string key(std::string_view name) const {
    return fmt::format("{}.{}", architecture_.name, name);
  }
  std::optional<double> number(std::string_view name) const { return metadata_.number(key(name)); }
  // 0 stands for nothing.
  std::int64_t count(std::string_view name, std::int64_t otherwise = 0) const {
    const std::int64_t value = metadata_.is_list(key(name))
                                   ? count_in_each_layer(name)
                                   : metadata_.integer(key(name)).value_or(0);
    if (value < 0) refuse(name, "it must not be negative");
    return value > 0 ? value : otherwise;
  }
  // A layer that lacks the module has 0.
  std::int64_t count_in_each_layer(std::string_view name) const {
    std::vector<double> values = metadata_.numbers(key(name));
    std::erase(values, 0);
    if (values.empty()) return 0;
    const auto [least, most] = std::ranges::minmax(values);
    if (least != most) refuse(name, "layers of different sizes are not supported");
    if (most != std::floor(most) || std::abs(most) > UINT32_MAX)
      refuse(name, "it must list whole numbers of at most 32 bits");
    return static_cast<std::int64_t>(most);
  }
  std::int64_t required(std::string_view name) const {
    if (count(name) == 0) metadata_.fail_lacking(key(name));
    return count(name);
  }
  [[noreturn]] void refuse(std::string_view name, std::string_view reason) const {
    metadata_.refuse(key(name), reason);
  }
  bool has_tensor(std::int64_t layer, std::string_view name) const {
    return files_.find(fmt::format("blk.{}.{}", layer, name)) != nullptr;
  }
  bool has_experts() const { return count("expert_count") > 0; }

  // Empty if there is no such key.
  std::vector<double> by_layer(std::string_view name) const {
    std::vector<double> values = metadata_.numbers(key(name));
    if (values.empty()) return values;
    if (std::ssize(values) < layers_) refuse(name, "it must have an entry for each layer");
    values.resize(layers_);
    return values;
  }

  void refuse_unsupported() const {
    if (metadata_.text("general.type") == "adapter") {
      fail(
          "{} is an adapter, not a whole model. Give the model that it was trained on, and add it "
          "with --lora",
          files_.origin());
    }
    if (count("pooling_type") > 0) refuse("pooling_type", "this model does not generate text");
    if (metadata_.contains("prism.hadamard.version")) {
      metadata_.refuse("prism.hadamard.version", "rotated weights are not supported");
    }
    if (number("attention.temperature_scale").value_or(0) != 0)
      refuse("attention.temperature_scale", "it is not supported");
    for (const char* name : {"rope.scaling.attn_factor", "rope.scaling.yarn_ext_factor"}) {
      if (number(name).value_or(1) != 1) refuse(name, "only 1 is supported");
    }
  }

  void add_decoder() {
    const Tensor* embedding = files_.find("token_embd.weight");
    if (embedding == nullptr)
      fail("{} has no tensor token_embd.weight, so it is no whole model", files_.origin());
    if (required("block_count") > kMostBlocks) refuse("block_count", "that is too many");
    layers_ = required("block_count") - count("nextn_predict_layers");
    if (layers_ <= 0) refuse("nextn_predict_layers", "it must be below block_count");
    const std::int64_t heads = required("attention.head_count");
    head_size_ = count("attention.key_length", required("embedding_length") / heads);
    const std::optional<double> epsilon = number("attention.layer_norm_rms_epsilon");
    if (!epsilon) metadata_.fail_lacking(key("attention.layer_norm_rms_epsilon"));
    config_["vocab_size"] = embedding->rows;
    config_["hidden_size"] = required("embedding_length");
    config_["intermediate_size"] = has_experts() ? count("feed_forward_length", expert_size())
                                                 : required("feed_forward_length");
    config_["num_hidden_layers"] = layers_;
    config_["max_position_embeddings"] = required("context_length");
    config_["num_attention_heads"] = heads;
    config_["num_key_value_heads"] = count("attention.head_count_kv", heads);
    config_["head_dim"] = head_size_;
    config_["rms_norm_eps"] = *epsilon;
    config_["tie_word_embeddings"] = files_.find("output.weight") == nullptr;
    if (metadata_.flag(key("attention.causal")) == false) config_["is_causal"] = false;
    if (metadata_.text(key("hidden_activation")).value_or("silu") != "silu")
      refuse("hidden_activation", "only silu is supported");
    for (std::int64_t layer = 0; layer < layers_; ++layer) {
      if (has_tensor(layer, "attn_output.bias")) config_["attention_bias"] = true;
      if (has_tensor(layer, "ffn_down.bias")) config_["mlp_bias"] = true;
    }
    if (!has_experts()) return;
    config_["num_experts"] = count("expert_count");
    config_["num_experts_per_tok"] = required("expert_used_count");
  }

  std::int64_t expert_size() const {
    return count("expert_feed_forward_length") > 0 ? count("expert_feed_forward_length")
                                                   : required("feed_forward_length");
  }

  void add_llama() {
    const std::int64_t window = count("attention.sliding_window");
    const bool slides = window > 0 && window < required("context_length");
    config_["model_type"] = has_experts() ? "mixtral" : slides ? "mistral" : "llama";
    if (slides) config_["sliding_window"] = window;
  }

  void add_smollm3() {
    config_["model_type"] = "smollm3";
    for (const double rotates : by_layer("attention.rope_pattern"))
      config_["no_rope_layers"].push_back(rotates != 0 ? 1 : 0);
  }

  void add_granite() {
    if (metadata_.flag(key("rope.scaling.finetuned")) == false) {
      refuse("rope.scaling.finetuned", "Granite without RoPE is not supported");
    }
    if (has_tensor(0, "ffn_down_shexp.weight")) {
      refuse("expert_shared_feed_forward_length", "Granite with a shared expert is not supported");
    }
    config_["model_type"] = has_experts() ? "granitemoe" : "granite";
    config_["embedding_multiplier"] = number("embedding_scale").value_or(1);
    config_["residual_multiplier"] = number("residual_scale").value_or(1);
    config_["logits_scaling"] = number("logit_scale").value_or(1);
    config_["attention_multiplier"] = number("attention.scale").value_or(1 / std::sqrt(head_size_));
  }

  void add_qwen3() {
    config_["model_type"] = has_experts() ? "qwen3_moe" : "qwen3";
    if (!has_experts()) return;
    // Ollama's converter leaves out the first of these, and adds the second.
    config_["moe_intermediate_size"] = count(
        "expert_feed_forward_length", count("feed_forward_length") / required("expert_used_count"));
    config_["norm_topk_prob"] = metadata_.flag(key("norm_top_k_prob")).value_or(true);
  }

  // Empty if the interval says it. Ollama's files give such layers no key heads.
  std::vector<double> list_recurrent_layers() const {
    if (metadata_.is_list(key("attention.head_count_kv"))) {
      std::vector<double> layers = by_layer("attention.head_count_kv");
      for (double& heads : layers) heads = heads == 0 ? 1 : 0;
      if (std::ranges::count(layers, 1) > 0) return layers;
    }
    return by_layer("attention.recurrent_layers");
  }

  void add_qwen35() {
    config_["model_type"] = has_experts() ? "qwen3_5_moe_text" : "qwen3_5_text";
    config_["linear_conv_kernel_dim"] = required("ssm.conv_kernel");
    config_["linear_num_key_heads"] = required("ssm.group_count");
    config_["linear_num_value_heads"] = required("ssm.time_step_rank");
    config_["linear_key_head_dim"] = required("ssm.state_size");
    config_["linear_value_head_dim"] = required("ssm.inner_size") / required("ssm.time_step_rank");
    config_["full_attention_interval"] = count("full_attention_interval", 4);
    for (const double recurrent : list_recurrent_layers()) {
      config_["layer_types"].push_back(recurrent != 0 ? "linear_attention" : "full_attention");
    }
    config_["mtp_num_hidden_layers"] = count("nextn_predict_layers");
    if (!has_experts()) return;
    config_["moe_intermediate_size"] = expert_size();
    config_["shared_expert_intermediate_size"] = required("expert_shared_feed_forward_length");
  }

  void add_deepseek() {
    // Files from before kv_b_proj was split have the sizes under the usual keys.
    const std::int64_t rope_size = required("rope.dimension_count");
    config_["qk_nope_head_dim"] = count("attention.key_length_mla", head_size_) - rope_size;
    config_["qk_rope_head_dim"] = config_["head_dim"] = head_size_ = rope_size;
    config_["v_head_dim"] = count("attention.value_length_mla", required("attention.value_length"));
    config_["kv_lora_rank"] = required("attention.kv_lora_rank");
    config_["q_lora_rank"] = nullptr;
    if (const std::int64_t rank = count("attention.q_lora_rank")) config_["q_lora_rank"] = rank;

    const bool biased = has_tensor(layers_ - 1, "exp_probs_b.bias");
    const std::int64_t groups = count("expert_group_count", 1);
    const std::int64_t scoring = count("expert_gating_func", biased ? 2 : 1);
    if (scoring > 2) refuse("expert_gating_func", "it must be 1 for softmax or 2 for sigmoid");
    const bool third = biased || count("nextn_predict_layers") > 0;
    config_["model_type"] = third ? "deepseek_v3" : "deepseek_v2";
    if (third) config_["num_nextn_predict_layers"] = count("nextn_predict_layers");
    config_["first_k_dense_replace"] = count("leading_dense_block_count");
    config_["moe_intermediate_size"] = expert_size();
    config_["n_shared_experts"] = count("expert_shared_count");
    config_["scoring_func"] = scoring == 2 ? "sigmoid" : "softmax";
    config_["topk_method"] = biased ? "noaux_tc" : groups > 1 ? "group_limited_greedy" : "greedy";
    config_["n_group"] = groups;
    config_["topk_group"] = count("expert_group_used_count", groups);
    config_["norm_topk_prob"] = metadata_.flag(key("expert_weights_norm")).value_or(false);
    const double scale = number("expert_weights_scale").value_or(0);
    config_["routed_scaling_factor"] = scale != 0 ? scale : 1;
  }

  void add_rope() {
    Json rope = make_rope_scaling();
    rope["rope_theta"] = number("rope.freq_base").value_or(10000);
    const std::int64_t size = count("rope.dimension_count", head_size_);
    if (size > head_size_ || (size < head_size_ && architecture_.interleaves_rope_pairs())) {
      refuse("rope.dimension_count", "it must be the size of a head");
    }
    // The size is found again by rounding down.
    rope["partial_rotary_factor"] =
        size == head_size_ ? 1
                           : (static_cast<double>(size) + 0.5) / static_cast<double>(head_size_);
    config_["rope_parameters"] = std::move(rope);
  }

  Json make_rope_scaling() const {
    const std::string_view type = metadata_.text(key("rope.scaling.type")).value_or("linear");
    if (type != "none" && type != "linear" && type != "yarn") {
      refuse("rope.scaling.type", fmt::format("it is '{}', but must be none, linear or yarn",
                                              printable(type.substr(0, 100))));
    }
    const double factor =
        number("rope.scaling.factor").value_or(number("rope.scale_linear").value_or(0));
    const bool scaled = type != "none" && factor != 0 && factor != 1;
    if (const Tensor* divisors = files_.find("rope_freqs.weight")) {
      if (scaled) refuse("rope.scaling.factor", "it cannot be combined with rope_freqs.weight");
      return make_divisors(*divisors);
    }
    if (!scaled) return {{"rope_type", "default"}};
    Json rope{{"rope_type", type}, {"factor", factor}};
    if (type == "linear") return rope;
    rope["original_max_position_embeddings"] =
        count("rope.scaling.original_context_length", required("context_length"));
    for (const auto& [from, to] : {std::pair("rope.scaling.yarn_beta_fast", "beta_fast"),
                                   std::pair("rope.scaling.yarn_beta_slow", "beta_slow")}) {
      if (const auto value = number(from)) rope[to] = *value;
    }
    // The converter writes attention_factor here, which YaRN makes larger than 1, or else
    // attn_factor, which transformers and llama.cpp pass over. Published ones of those are at
    // most 1.
    if (const auto gain = number("rope.scaling.yarn_attn_factor"); gain > 1)
      rope["attention_factor"] = *gain;
    if (const auto truncate = metadata_.flag(key("rope.scaling.yarn_truncate")))
      rope["truncate"] = *truncate;
    // The converter drops mscale, which equals the other in every published config.
    if (const auto tenth = number("rope.scaling.yarn_log_multiplier"))
      rope["mscale"] = rope["mscale_all_dim"] = 10 * *tenth;
    return rope;
  }

  // Llama 3's scaling is stored as its result.
  Json make_divisors(const Tensor& tensor) const {
    if (tensor.rows != 1 || tensor.columns() > kLongestHead) {
      fail("{} is damaged: rope_freqs.weight is too large. Download it again", files_.origin());
    }
    std::vector<float> divisors(tensor.columns(), 1);  // a plan does not depend on them
    if (tensor.file != nullptr) tensor.type->read_floats(tensor.row(0), 0, divisors);
    if (!all_finite(divisors)) refuse_not_finite({.name = tensor.name});
    return {{"rope_type", "divisors"}, {"divisors", divisors}};
  }

  const Files& files_;
  const Metadata& metadata_;
  const Architecture& architecture_;
  Json config_ = Json::object();
  std::int64_t layers_ = 0;
  std::int64_t head_size_ = 0;
};

}  // namespace

Json make_config(const Files& files) { return ConfigMaker(files).make(); }

}  // namespace tandem::gguf
