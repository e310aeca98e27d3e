#include "model/layers/latent_attention.h"

#include <cmath>

namespace tandem {
namespace {

// transformers gives the two inner norms this, whatever the config says.
constexpr NormSpec kInnerNorm{1e-6F};

}  // namespace

LatentAttention::LatentAttention(const LayerKit& kit, const Spec& spec)
    : shape_(spec.shape),
      scale_(static_cast<float>(spec.score_factor / std::sqrt(spec.query_size()))),
      cache_(kit.needs.add_cache({spec.absorbed_heads()})),
      rope_(kit.needs.add_rope(spec.rope)),
      down_(kit.module(spec.name), kit.hidden_size,
            {{"kv_a_proj_with_mqa", spec.latent_width(), spec.bias},
             spec.query_rank ? LinearSpec{"q_a_proj", *spec.query_rank, spec.bias}
                             : LinearSpec{"q_proj", spec.heads * spec.query_size()}},
            StoredMatrix::kStacked, {kit.input_norm}),
      latent_norm_(
          load_norm(kit.weights.module(spec.name), "kv_a_layernorm", shape_.rank, kInnerNorm)),
      output_(kit.module(spec.name), "o_proj", spec.heads * shape_.value_size, spec.bias),
      input_(kit.activations("input", kit.hidden_size)),
      projected_(kit.space.tensor("projected", down_.outputs())),
      plain_(kit.activations("plain queries", spec.heads * round_up(shape_.plain_size, kGroup))),
      absorbed_(kit.space.tensor("absorbed queries", spec.heads * spec.latent_width())),
      attended_(kit.activations("attended latents", spec.heads * round_up(shape_.rank, kGroup))),
      values_(kit.space.tensor("values", spec.heads * shape_.value_size)),
      scratch_(kit.space.reserve(spec.absorbed_heads())) {
  const LayerKit own = kit.module(spec.name);
  if (const std::optional<int> rank = spec.query_rank) {
    const int width = spec.heads * spec.query_size();
    expansion_ = QueryExpansion{load_norm(own.weights, "q_a_layernorm", *rank, kInnerNorm),
                                {own, *rank, {{"q_b_proj", width}}},
                                kit.activations("query latent", *rank),
                                kit.space.tensor("queries", width)};
  }
  if (spec.budget) {
    budget_ = *spec.budget;
    chosen_ = kit.space.tensor("chosen keys", budget_.most_keys());
  }
  if (spec.indexer) indexer_.emplace(own.module("indexer"), *spec.indexer, rope_, *spec.query_rank);
  load_head_matrices(own.weights.at(at_least_int8(kit.weights.format())), spec.heads);
}

void LatentAttention::load_head_matrices(const WeightLoader& weights, int heads) {
  // GGUF stores them as they are needed here, so their levels can be kept.
  if (weights.has_module("k_b_proj")) {
    for (const StoredTensor& keys :
         weights.stacked("k_b_proj.weight", heads, shape_.rank, shape_.plain_size)) {
      key_matrices_.push_back(weights.pack_one({keys}));
    }
    for (const StoredTensor& values :
         weights.stacked("v_b_proj.weight", heads, shape_.value_size, shape_.rank)) {
      value_matrices_.push_back(weights.pack_one({values}));
    }
    return;
  }
  const int size = shape_.plain_size + shape_.value_size;
  const StoredTensor both = weights.linear("kv_b_proj", heads * size, shape_.rank).weight;
  for (int head = 0; head < heads; ++head) {
    const StoredLinear keys{both.slice_rows(head * size, shape_.plain_size)};
    key_matrices_.push_back(weights.pack({{&keys, 1}, StoredMatrix::kTransposed}));
  }
  for (int head = 0; head < heads; ++head) {
    value_matrices_.push_back(
        weights.pack_one({both.slice_rows(head * size + shape_.plain_size, shape_.value_size)}));
  }
}

Branch LatentAttention::operator()(const Input& input, const Tensor& chosen,
                                   StepContext& step) const {
  Backend& backend = step.backend();
  const auto& [cache, group, window] = step.cache(cache_);
  const int width = cache.shape.head_size;
  const Activations x = input.into(input_, step);
  if (indexer_) indexer_->cache(x, step);
  const Tensor projected = down_.into(projected_, x, step);
  backend.store_latents(projected.slice_columns(0, width), shape_, latent_norm_, step.angles(rope_),
                        step.places(cache_), cache);
  Tensor queries =
      step.finish_caching(cache_, projected.slice_columns(width, projected.columns - width));

  if (expansion_) {
    const auto& [norm, projection, room, expanded] = *expansion_;
    const Activations latents = Input{queries, norm}.into(room, step);
    if (indexer_) indexer_->choose(input, latents, chosen, step);
    queries = projection.into(expanded, latents, step);
  }
  backend.split_queries(queries, shape_, step.angles(rope_), plain_, absorbed_);
  backend.linear_by_head(step.rows_of(plain_), key_matrices_, absorbed_);
  backend.attention(
      step.rows_of(absorbed_), step.places(cache_),
      {.cache = cache, .scale = scale_, .window = window, .chosen = chosen, .budget = budget_},
      scratch_, attended_);
  backend.linear_by_head(step.rows_of(attended_), value_matrices_, values_);
  return output_(values_, step);
}

}  // namespace tandem
