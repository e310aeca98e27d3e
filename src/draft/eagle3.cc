// EAGLE-3 and 3.1, as their authors, the speculators library and NeMo store them.

#include <algorithm>

#include "draft/draft_layer.h"
#include "draft/eagle_block.h"
#include "model/ends.h"
#include "model/layers/pre_norm_layer.h"

namespace tandem {
namespace {

std::vector<int> read_source_layers(const ModelSpec& model, Config& config) {
  constexpr std::string_view kKey = "eagle_aux_hidden_state_layer_ids";
  const int layers = static_cast<int>(model.layers.size());
  std::vector<int> sources = config.integers(kKey, 0);
  // There, the numbers are those of the layers that the states come out of.
  if (auto section = config.section("eagle_config"); section && section->is_active(kKey)) {
    sources = section->integers(kKey, 0);
    for (int& layer : sources) ++layer;
  }
  if (sources.empty()) sources = {2, layers / 2, layers - 3};
  std::ranges::sort(sources);
  require_source_layers(model, config, kKey, sources);
  return sources;
}

// Only the last block can leave out what lies behind its cache.
LayerKit kit_of(LayerKit kit, std::span<const DraftBlockSpec> blocks, const DraftBlockSpec& block) {
  kit.cache_only &= &block == &blocks.back();
  return kit;
}

class Eagle3Layers final : public Layer {
 public:
  Eagle3Layers(const LayerKit& kit, std::span<const DraftBlockSpec> blocks, bool norms_residual)
      : embedding_norm_(kit.module(blocks[0].name), "input_layernorm", blocks[0].norm),
        hidden_norm_(kit.module(blocks[0].name), "hidden_norm", blocks[0].norm),
        first_(kit_of(kit, blocks, blocks[0]), blocks[0]),
        norms_residual_(norms_residual),
        pair_(kit.space.tensor("pair", 2 * kit.hidden_size)) {
    for (const DraftBlockSpec& block : blocks.subspan(1)) {
      further_.push_back(pre_norm_layer(block.norm, block.attention,
                                        block.mlp)(kit_of(kit, blocks, block).module(block.name)));
    }
  }

  void forward(StepContext& step, const Tensor& x) const override {
    const auto [embedding, hidden] = halves_of(x);
    embedding_norm_(embedding).into(halves_of(pair_).first, step);
    hidden_norm_(hidden).into(halves_of(pair_).second, step);
    if (norms_residual_) hidden_norm_(hidden).into(hidden, step);
    first_(pair_, hidden, step);
    for (const auto& layer : further_) layer->forward(step, hidden);
  }

 private:
  Norm embedding_norm_;
  Norm hidden_norm_;
  EagleBlock first_;
  std::vector<std::unique_ptr<Layer>> further_;
  bool norms_residual_;
  Tensor pair_;
};

std::string prefix_in(const TensorSource& tensors) {
  return tensors.contains_prefix("model.fc.") ? "model." : "";
}

}  // namespace

bool is_eagle3(const TensorSource& tensors) {
  const std::string prefix = prefix_in(tensors);
  return tensors.contains_prefix(prefix + "midlayer.") ||
         tensors.contains(prefix + "layers.0.hidden_norm.weight");
}

DrafterSpec describe_eagle3(const ModelSpec& model, Config& config, TensorSource& tensors) {
  if (config.is_active("parallel_drafting"))
    config.refuse("parallel_drafting", "P-EAGLE is not supported");
  const std::string prefix = prefix_in(tensors);
  std::vector<std::string> names = numbered_modules(tensors, prefix + "layers.");
  if (names.empty()) names = {prefix + "midlayer"};
  std::vector<DraftBlockSpec> blocks = read_draft_blocks(model, config, tensors, names);
  const int size = blocks[0].hidden_size;
  blocks[0].attention.input_size = 2 * size;
  const auto factory =
      [blocks,
       norms_residual = config.flag("norm_before_residual").value_or(false)](const LayerKit& kit) {
        return std::make_unique<Eagle3Layers>(kit, blocks, norms_residual);
      };
  DrafterSpec spec{.kind = kEagle3,
                   .layer = DraftLayerSpec{factory, size, blocks[0].norm, prefix, prefix + "norm",
                                           config.flag("norm_output").value_or(false)}};
  spec.tokens = read_head_tokens(model, config, tensors);
  spec.hidden_states.entering = read_source_layers(model, config);
  return spec;
}

DraftEnds load_eagle3_ends(const DraftSources& from) {
  const DraftLayerSpec& layer = *from.spec.layer;
  DraftEnds ends{.embedding = find_draft_embedding(from, layer.prefix, layer.hidden_size),
                 .final_norm = load_norm(from.own, layer.final_norm, layer.hidden_size, layer.norm),
                 .head = load_draft_head(from, layer.hidden_size)};
  from.tensors.require_all_used();
  return ends;
}

}  // namespace tandem
