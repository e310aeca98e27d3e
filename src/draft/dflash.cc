// DFlash: a few layers that guess a whole block in one pass. Their caches hold the model's hidden
// states. The block is the last token and then masks, and each of its rows sees all the others.

#include "draft/dflash.h"

#include <cmath>

#include "draft/drafters.h"

namespace tandem {
namespace {

constexpr std::string_view kOwnKeys = "dflash_config";
constexpr std::string_view kLibraryLayers = "aux_hidden_state_layer_ids";

// Its authors count the layers that the states come out of, and spread them evenly by default.
std::vector<int> read_authors_layers(const ModelSpec& model, Config& keys, int own_layers) {
  const int layers = static_cast<int>(model.layers.size());
  std::vector<int> sources = keys.integers("target_layer_ids", 0);
  if (sources.empty() && own_layers == 1) sources = {layers / 2};
  if (sources.empty()) {
    for (int i = 0; i < own_layers; ++i) {
      sources.push_back(
          static_cast<int>(std::nearbyint(1 + 1.0 * i * (layers - 4) / (own_layers - 1))));
    }
  }
  for (int& layer : sources) ++layer;
  require_source_layers(model, keys, "target_layer_ids", sources);
  return sources;
}

}  // namespace

DflashLayers::DflashLayers(const LayerKit& kit, std::span<const DraftBlockSpec> blocks) {
  layers_.reserve(blocks.size());
  for (const DraftBlockSpec& block : blocks) {
    const LayerKit own = kit.module(block.name);
    layers_.push_back({{own, "input_layernorm", block.norm},
                       {own, block.attention},
                       {own, "post_attention_layernorm", block.norm},
                       {own, block.mlp}});
  }
}

void DflashLayers::cache(StepContext& step, const Tensor& states) const {
  for (const Block& layer : layers_) layer.attention.cache(Input{states}, step);
}

void DflashLayers::forward(StepContext& step, const Tensor& x) const {
  for (const Block& layer : layers_) {
    step.add(x, layer.attention(layer.input_norm(x), step));
    step.add(x, layer.mlp(layer.post_attention_norm(x), step));
  }
}

bool is_dflash(const TensorSource& tensors) {
  return tensors.contains("hidden_norm.weight") && tensors.contains_prefix("layers.0.");
}

DrafterSpec describe_dflash(const ModelSpec& model, Config& config, TensorSource& tensors) {
  std::optional<Config> section = config.section(kOwnKeys);
  Config& keys = section ? *section : config;
  BlockDrafterSpec own{
      read_draft_blocks(model, config, tensors, numbered_modules(tensors, "layers."))};
  Config& sized = config.is_active("block_size") ? config : keys;
  own.block_rows = sized.required_integer("block_size");
  if (own.block_rows < 2 || own.block_rows > DraftTree::kMostDepth) {
    sized.refuse("block_size", fmt::format("it must be from 2 to {}", DraftTree::kMostDepth));
  }
  own.mask_token = keys.required_integer("mask_token_id", 0);
  if (own.mask_token >= model.vocab_size)
    keys.refuse("mask_token_id", fmt::format("the model has only {} tokens", model.vocab_size));
  own.first_guessing_row = config.flag("sample_from_anchor").value_or(false) ? 0 : 1;
  const bool windows_look_ahead = config.flag("sliding_window_non_causal").value_or(false);
  for (DraftBlockSpec& block : own.blocks) {
    std::optional<int>& window = block.attention.window;
    block.attention.bidirectional = !window || windows_look_ahead;
    // It counts back from the block's start.
    if (window && windows_look_ahead) window = std::min(*window, 1 << 30) + own.block_rows;
  }

  DrafterSpec spec{.kind = kDflash, .tokens = read_head_tokens(model, config, tensors)};
  if (config.mentions(kLibraryLayers)) {
    spec.hidden_states.entering = config.integers(kLibraryLayers, 0);
    require_source_layers(model, config, kLibraryLayers, spec.hidden_states.entering);
  } else {
    spec.hidden_states.entering =
        read_authors_layers(model, keys, static_cast<int>(own.blocks.size()));
  }
  const auto factory = [blocks = own.blocks](const LayerKit& kit) {
    return std::make_unique<DflashLayers>(kit, blocks);
  };
  spec.layer = DraftLayerSpec{factory, own.blocks[0].hidden_size, own.blocks[0].norm};
  spec.block = std::move(own);
  return spec;
}

}  // namespace tandem
