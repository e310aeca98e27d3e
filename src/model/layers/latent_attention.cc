#include "model/layers/latent_attention.h"

#include <algorithm>
#include <cmath>

namespace tandem {
namespace {

// transformers gives the two inner norms this, whatever the config says.
constexpr NormSpec kInnerNorm{1e-6F};

}  // namespace

LatentAttention::LatentAttention(const LayerKit& kit, const Spec& spec)
    : shape_(spec.shape),
      heads_(kit.share.split(
          spec.heads, std::max(panel_grain(spec.query_size()), panel_grain(shape_.value_size)))),
      absorbed_heads_{heads_.own.size(), 1, spec.latent_width(), false, shape_.rank},
      outputs_(heads_ * shape_.value_size),
      scale_(static_cast<float>(spec.score_factor / std::sqrt(spec.query_size()))),
      cache_(kit.needs.add_cache({absorbed_heads_})),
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
      plain_(kit.activations("plain queries",
                             heads_.own.size() * round_up(shape_.plain_size, kGroup))),
      absorbed_(kit.space.tensor("absorbed queries", heads_.own.size() * spec.latent_width())),
      attended_(
          kit.activations("attended latents", heads_.own.size() * round_up(shape_.rank, kGroup))),
      values_(kit.space.tensor("values", heads_.own.size() * shape_.value_size)),
      scratch_(kit.space.reserve(absorbed_heads_)) {
  const LayerKit own = kit.module(spec.name);
  if (const std::optional<int> rank = spec.query_rank) {
    const Interval queries = heads_.own * spec.query_size();
    expansion_ = QueryExpansion{load_norm(own.weights, "q_a_layernorm", *rank, kInnerNorm),
                                {own,
                                 *rank,
                                 {{"q_b_proj", spec.heads * spec.query_size()}},
                                 StoredMatrix::kStacked,
                                 {},
                                 Basis::kPlain,
                                 {&queries, 1}},
                                kit.activations("query latent", *rank),
                                kit.space.tensor("queries", queries.size())};
  }
  if (spec.budget) {
    budget_ = *spec.budget;
    chosen_ = kit.space.tensor("chosen keys", budget_.most_keys());
  }
  if (spec.indexer) indexer_.emplace(own.module("indexer"), *spec.indexer, rope_, *spec.query_rank);
  load_head_matrices(own.weights.at(at_least_int8(kit.weights.format())), spec.heads);
}

void LatentAttention::load_head_matrices(const WeightLoader& weights, int heads) {
  const auto [first, end] = heads_.own;
  // GGUF stores them as they are needed here, so their levels can be kept.
  if (weights.has_module("k_b_proj")) {
    const auto keys = weights.stacked("k_b_proj.weight", heads, shape_.rank, shape_.plain_size);
    const auto values = weights.stacked("v_b_proj.weight", heads, shape_.value_size, shape_.rank);
    for (int head = first; head < end; ++head)
      key_matrices_.push_back(weights.pack_one({keys[head]}));
    for (int head = first; head < end; ++head)
      value_matrices_.push_back(weights.pack_one({values[head]}));
    return;
  }
  const int size = shape_.plain_size + shape_.value_size;
  const StoredTensor both = weights.linear("kv_b_proj", heads * size, shape_.rank).weight;
  for (int head = first; head < end; ++head) {
    const StoredLinear keys{both.slice_rows(head * size, shape_.plain_size)};
    key_matrices_.push_back(weights.pack({{&keys, 1}, StoredMatrix::kTransposed}));
  }
  for (int head = first; head < end; ++head) {
    value_matrices_.push_back(
        weights.pack_one({both.slice_rows(head * size + shape_.plain_size, shape_.value_size)}));
  }
}

Branch LatentAttention::operator()(const Input& input, const Tensor& chosen,
                                   StepContext& step) const {
  Backend& backend = step.backend();
  const PagedCache& cache = step.cache(cache_).cache;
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
  } else {
    const Interval own = heads_.own * (shape_.plain_size + shape_.rope_size);
    queries = queries.slice_columns(own.first, own.size());
  }
  backend.split_queries(queries, shape_, step.angles(rope_), plain_, absorbed_);
  backend.linear_by_head(step.rows_of(plain_), key_matrices_, absorbed_);
  step.attend(cache_, step.rows_of(absorbed_), step.places(cache_),
              {.scale = scale_, .chosen = chosen, .budget = budget_}, scratch_, attended_);
  backend.linear_by_head(step.rows_of(attended_), value_matrices_, values_);
  Input{values_}.into(output_.input(outputs_, step), step);
  return output_.branch(outputs_, step);
}

}  // namespace tandem
