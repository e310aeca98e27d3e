#include "draft/drafter_config.h"

#include <algorithm>

#include "draft/drafters.h"
#include "model/families/decoder.h"

namespace tandem {

std::vector<DraftBlockSpec> read_draft_blocks(const ModelSpec& model, Config& config,
                                              const TensorSource& tensors,
                                              const std::vector<std::string>& names) {
  // The speculators library keeps the layers' keys apart.
  std::optional<Config> section = config.section("transformer_layer_config");
  Config& keys = section ? *section : config;
  const SpecOptions options;
  Decoder decoder(keys, options, {.max_positions = 2048});
  require_fit("hidden size",
              config.integer("target_hidden_size").value_or(decoder.model.hidden_size),
              model.hidden_size);
  require_fit("vocabulary", decoder.model.vocab_size, model.vocab_size);

  const std::vector<std::string> types =
      keys.texts("layer_types").value_or(std::vector<std::string>());
  std::vector<DraftBlockSpec> blocks;
  for (const std::string& name : names) {
    const bool slides = blocks.size() < types.size() && types[blocks.size()] == "sliding_attention";
    SelfAttention::Spec attention = decoder.attention(slides ? read_window(keys) : std::nullopt);
    const auto has = [&](std::string_view tensor) {
      return tensors.contains(fmt::format("{}.self_attn.{}", name, tensor));
    };
    attention.qkv_bias = has("q_proj.bias");
    attention.output_bias = has("o_proj.bias");
    if (has("q_norm.weight")) attention.head_norms = decoder.model.norm;
    blocks.push_back(
        {name, decoder.model.hidden_size, decoder.model.norm, attention, decoder.mlp()});
  }
  return blocks;
}

std::vector<std::string> numbered_modules(const TensorSource& tensors, const std::string& prefix) {
  std::vector<std::string> names;
  while (tensors.contains_prefix(fmt::format("{}{}.", prefix, names.size()))) {
    names.push_back(prefix + std::to_string(names.size()));
  }
  return names;
}

// `d2t` holds the distance from each of the head's rows to its token.
std::vector<TokenId> read_head_tokens(const ModelSpec& model, Config& config,
                                      TensorSource& tensors) {
  const int count = config.integer("draft_vocab_size").value_or(model.vocab_size);
  if (count == model.vocab_size && !tensors.contains("d2t")) return {};
  const std::vector<std::int64_t> offsets = tensors.take_integers("d2t", count);
  std::vector<TokenId> tokens;
  for (int row = 0; row < count; ++row) {
    if (offsets[row] < -row || offsets[row] >= model.vocab_size - row) {
      fail("tensor d2t names a token outside the vocabulary of {}", model.vocab_size);
    }
    tokens.push_back(static_cast<TokenId>(row + offsets[row]));
  }
  return tokens;
}

std::vector<TokenId> read_chosen_tokens(const ModelSpec& model, Config& config) {
  std::vector<TokenId> tokens = config.integers("draft_token_ids", 0);
  if (!tokens.empty() && std::ranges::max(tokens) >= model.vocab_size) {
    config.refuse("draft_token_ids", fmt::format("the model has only {} tokens", model.vocab_size));
  }
  return tokens;
}

void require_source_layers(const ModelSpec& model, Config& config, std::string_view key,
                           std::span<const int> layers) {
  const auto known = [&](int layer) { return layer >= 0 && layer < std::ssize(model.layers); };
  if (layers.empty() || !std::ranges::all_of(layers, known)) {
    config.refuse(key,
                  fmt::format("the drafter must read the inputs of some of the model's {} layers",
                              model.layers.size()));
  }
}

}  // namespace tandem
