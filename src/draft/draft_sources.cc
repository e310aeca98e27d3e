#include "draft/draft_sources.h"

#include "model/ends.h"

namespace tandem {

StoredTensor find_draft_embedding(const DraftSources& from, const std::string& prefix,
                                  int hidden_size) {
  const std::string name = prefix + "embed_tokens.weight";
  if (!from.own.has(name) && hidden_size == from.target.hidden_size)
    return find_embedding(from.model, from.target);
  return from.own.tensor(name, {from.target.vocab_size, hidden_size});
}

DraftHead borrow_head(const DraftSources& from) {
  return {for_head(from.own), from.space, find_head(from.model, from.target),
          from.spec.tokens,   true,       {from.target.logit_scale, from.target.logit_cap}};
}

DraftHead load_draft_head(const DraftSources& from, int hidden_size) {
  for (const char* part : {"d2t", "t2d", "verifier_", ".rotary_emb.inv_freq"})
    from.tensors.skip(part);
  const bool mapped = from.own.has("d2t");
  const bool lacks_one = !mapped && !from.own.has("lm_head.weight");
  if (lacks_one && hidden_size == from.target.hidden_size) return borrow_head(from);
  const std::int64_t rows = mapped ? std::ssize(from.spec.tokens) : from.target.vocab_size;
  return {for_head(from.own), from.space, from.own.tensor("lm_head.weight", {rows, hidden_size}),
          from.spec.tokens, !mapped};
}

}  // namespace tandem
