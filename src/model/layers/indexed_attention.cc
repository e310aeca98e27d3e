#include "model/layers/indexed_attention.h"

namespace tandem {
namespace {

LinearSpec index_linear(const IndexShape& shape, int first_head, int heads) {
  const int size = shape.head_size;
  return LinearSpec::part_of({"index_qk_proj", (shape.heads + 1) * size}, first_head * size,
                             heads * size, first_head == 0 ? "q_proj" : "k_proj");
}

RopeSpec lagging(RopeSpec rope, int lag) {
  rope.lag = lag;
  return rope;
}

}  // namespace

IndexedAttention::IndexedAttention(const LayerKit& kit, const LayerKit& indexer, const Spec& spec)
    : shape_(spec.index),
      rope_(kit.needs.add_rope(spec.attention.rope)),
      group_rope_(kit.needs.add_rope(lagging(*spec.attention.rope, shape_.budget.group - 1))),
      key_projection_(indexer, kit.hidden_size, {index_linear(shape_, shape_.heads, 1)}),
      mean_(indexer, shape_.head_size,
            std::vector(shape_.budget.group * shape_.head_size,
                        1 / static_cast<float>(shape_.budget.group))),
      key_norm_(
          load_norm(indexer.weights, "k_layernorm", shape_.head_size, *spec.attention.head_norms)),
      query_projection_(indexer, kit.hidden_size, {index_linear(shape_, 0, shape_.heads)}),
      query_norm_(
          load_norm(indexer.weights, "q_layernorm", shape_.head_size, *spec.attention.head_norms)),
      index_(kit, shape_),
      attention_(kit, spec.attention),
      input_(kit.activations("input", kit.hidden_size)),
      keys_(kit.space.tensor("index keys", shape_.head_size)),
      queries_(kit.space.tensor("index queries", query_projection_.outputs())),
      chosen_(kit.space.tensor("chosen keys", shape_.budget.most_keys())) {}

// Every row caches the key of the group that it would end, though only real ends are scored. So
// the index needs nothing of its own for prefixes, drafts and ranks.
Branch IndexedAttention::operator()(const Input& input, StepContext& step) const {
  Backend& backend = step.backend();
  const int size = shape_.head_size;
  const Tensor keys = mean_(key_projection_.into(keys_, input.into(input_, step), step), step);
  backend.normalize(keys, key_norm_, keys);
  backend.rotate(keys, size, step.angles(group_rope_), false);
  index_.store(keys, step);
  const Tensor attending = attention_.cache(input, step);

  const Tensor queries = query_projection_.into(queries_, input.into(input_, step), step);
  backend.normalize_heads(queries, {size, query_norm_});
  backend.rotate(queries, size, step.angles(rope_), false);
  index_.choose(queries, {}, chosen_, step);
  return attention_.attend(attending, step, chosen_, shape_.budget);
}

}  // namespace tandem
