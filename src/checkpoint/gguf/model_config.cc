#include "checkpoint/gguf/model_config.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"

namespace tandem::gguf {

Json make_config(const Files& files) {
  ConfigMaker maker(files);
  find_architecture(files.metadata()).describe(maker);
  return maker.take();
}

ConfigMaker::ConfigMaker(const Files& files)
    : files_(files), metadata_(files.metadata()), architecture_(find_architecture(metadata_)) {
  constexpr std::int64_t kMostBlocks = 1024;
  refuse_unsupported();
  if (required("block_count") > kMostBlocks) refuse("block_count", "that is too many");
  if (count("nextn_predict_layers") >= required("block_count"))
    refuse("nextn_predict_layers", "it must be below block_count");
  layers_ = static_cast<int>(required("block_count") - count("nextn_predict_layers"));
}

void ConfigMaker::refuse_unsupported() const {
  if (metadata_.text("general.type") == "adapter") {
    fail(
        "{} is an adapter, not a whole model. Give the model that it was trained on, and add it "
        "with --lora",
        files_.origin());
  }
  if (count("pooling_type") > 0) refuse("pooling_type", "this model does not generate text");
  if (metadata_.contains("prism.hadamard.version"))
    metadata_.refuse("prism.hadamard.version", "rotated weights are not supported");
  const auto require = [&](std::string_view name, double usual, std::string_view unless_in) {
    if (architecture_.name != unless_in && number(name).value_or(usual) != usual)
      refuse(name, fmt::format("only {} is supported", usual));
  };
  require("attention.temperature_scale", 0, "mistral3");
  require("rope.scaling.attn_factor", 1, "phi3");
  require("rope.scaling.yarn_ext_factor", 1, "");
  if (files_.find("token_embd.weight") == nullptr)
    fail("{} has no tensor token_embd.weight, so it is no whole model", files_.origin());
}

void ConfigMaker::erase(std::initializer_list<const char*> names) {
  for (const char* name : names) config_.erase(name);
}

std::string ConfigMaker::key(std::string_view name) const {
  return fmt::format("{}.{}", architecture_.name, name);
}

void ConfigMaker::refuse(std::string_view name, std::string_view reason) const {
  metadata_.refuse(key(name), reason);
}

double ConfigMaker::required_number(std::string_view name) const {
  if (!number(name)) metadata_.fail_lacking(key(name));
  return *number(name);
}

std::int64_t ConfigMaker::count(std::string_view name, std::int64_t otherwise) const {
  const std::int64_t value = metadata_.is_list(key(name))
                                 ? common_count(name, metadata_.numbers(key(name)))
                                 : metadata_.integer(key(name)).value_or(0);
  if (value < 0) refuse(name, "it must not be negative");
  return value > 0 ? value : otherwise;
}

std::int64_t ConfigMaker::common_count(std::string_view name, std::vector<double> values) const {
  std::erase(values, 0);
  if (values.empty()) return 0;
  const auto [least, most] = std::ranges::minmax(values);
  if (least != most) refuse(name, "layers of different sizes are not supported");
  if (most != std::floor(most) || std::abs(most) > UINT32_MAX)
    refuse(name, "it must list whole numbers of at most 32 bits");
  return static_cast<std::int64_t>(most);
}

std::int64_t ConfigMaker::required(std::string_view name) const {
  if (count(name) == 0) metadata_.fail_lacking(key(name));
  return count(name);
}

std::int64_t ConfigMaker::count_among(std::string_view name,
                                      const std::vector<bool>& chosen) const {
  std::vector<double> values = by_layer(name);
  if (values.empty()) return required(name);
  for (int layer = 0; layer < layers_; ++layer) {
    if (!chosen[layer]) values[layer] = 0;
  }
  return common_count(name, std::move(values));
}

std::vector<double> ConfigMaker::by_layer(std::string_view name) const {
  if (!metadata_.is_list(key(name))) return {};
  std::vector<double> values = metadata_.numbers(key(name));
  if (values.empty()) return values;
  if (std::ssize(values) < layers_) refuse(name, "it must have an entry for each layer");
  values.resize(layers_);
  return values;
}

std::vector<bool> ConfigMaker::flags_by_layer(std::string_view name) const {
  const std::vector<double> values = by_layer(name);
  return {values.begin(), values.end()};
}

bool ConfigMaker::has_tensor(std::int64_t layer, std::string_view name) const {
  return files_.find(fmt::format("blk.{}.{}", layer, name)) != nullptr;
}

std::int64_t ConfigMaker::expert_size() const {
  return count("expert_feed_forward_length") > 0 ? count("expert_feed_forward_length")
                                                 : required("feed_forward_length");
}

std::int64_t ConfigMaker::head_size() const {
  return count("attention.key_length",
               required("embedding_length") / required("attention.head_count"));
}

void ConfigMaker::add_dimensions() {
  config_["vocab_size"] = files_.find("token_embd.weight")->rows;
  config_["hidden_size"] = required("embedding_length");
  config_["num_hidden_layers"] = layers_;
  config_["max_position_embeddings"] = required("context_length");
  config_["tie_word_embeddings"] = files_.find("output.weight") == nullptr;
  if (flag("attention.causal") == false) config_["is_causal"] = false;
}

void ConfigMaker::add_decoder() {
  add_dimensions();
  const std::int64_t heads = required("attention.head_count");
  config_["intermediate_size"] =
      has_experts() ? count("feed_forward_length", expert_size()) : required("feed_forward_length");
  config_["num_attention_heads"] = heads;
  config_["num_key_value_heads"] = count("attention.head_count_kv", heads);
  config_["head_dim"] = head_size();
  config_["rms_norm_eps"] = required_number("attention.layer_norm_rms_epsilon");
  if (metadata_.text(key("hidden_activation")).value_or("silu") != "silu")
    refuse("hidden_activation", "only silu is supported");
  for (int layer = 0; layer < layers_; ++layer) {
    if (has_tensor(layer, "attn_output.bias")) config_["attention_bias"] = true;
    if (has_tensor(layer, "ffn_down.bias")) config_["mlp_bias"] = true;
  }
  if (!has_experts()) return;
  config_["num_experts"] = count("expert_count");
  config_["num_experts_per_tok"] = required("expert_used_count");
}

void ConfigMaker::add_layer_types(const std::vector<bool>& flags, const char* if_set,
                                  const char* otherwise) {
  for (const bool set : flags) config_["layer_types"].push_back(set ? if_set : otherwise);
}

}  // namespace tandem::gguf
