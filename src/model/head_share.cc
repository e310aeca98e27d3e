#include "model/head_share.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "model/model.h"

namespace tandem {

HeadShare::HeadShare(Backend& backend, const Checkpoint& checkpoint, const ModelSpec& spec,
                     WeightFormat format, const TensorGroup& group)
    : backend_(backend),
      member_(group.share.member),
      files_(checkpoint, spec, {.ends = true}),
      space_(backend, Model::kLogitRows),
      ends_(files_.loader(backend, format), space_, spec, group.share),
      collectives_(group.peers, group.share.members(), member_) {
  files_.require_all_used();
  if (is_split() && member_ == 0)
    joined_ = HostTensor::allocate(arena_, Model::kLogitRows, spec.vocab_size);
}

HostTensor HeadShare::read_logits(const Tensor& states, std::span<LogitRow> rows) {
  if (!is_split()) return backend_.read_logits(ends_.logits(states), states, rows);
  const std::size_t whole = std::ranges::count_if(rows, &LogitRow::whole);
  for (int member = 0; const Interval tokens : ends_.vocabulary().sent) {
    const bool is_wanted = tokens.size() > 0 && (member_ == 0 || member == member_);
    const std::size_t bytes =
        whole * tokens.size() * sizeof(float) + (rows.size() - whole) * sizeof(Best);
    collectives_.expect(member++, is_wanted ? bytes : 0);
  }
  if (!collectives_.part(member_).empty()) read_own(states, rows);
  collectives_.gather();
  if (member_ > 0) return {};
  join(rows);
  return joined_.first_rows(states.rows);
}

// The whole rows come first.
void HeadShare::read_own(const Tensor& states, std::span<LogitRow> rows) {
  const Tensor logits = ends_.logits(states);
  const HostTensor values = backend_.read_logits(logits, states, rows);
  std::byte* out = collectives_.part(member_).data();
  for (int row = 0; row < logits.rows; ++row) {
    if (rows[row].whole) out = std::ranges::copy(std::as_bytes(values.row(row)), out).out;
  }
  for (int row = 0; row < logits.rows; ++row) {
    if (rows[row].whole) continue;
    Best best{rows[row].best};
    if (best.token != LogitRow::kBroken)
      best.logit = backend_.read(logits.slice_rows(row, 1).slice_columns(best.token, 1)).row(0)[0];
    out = std::ranges::copy(std::as_bytes(std::span(&best, 1)), out).out;
  }
}

// Ties go to the lower token, as within a share.
void HeadShare::join(std::span<LogitRow> rows) {
  std::array<float, Model::kLogitRows> highest;
  highest.fill(-std::numeric_limits<float>::infinity());
  for (int member = 0; const Interval tokens : ends_.vocabulary().sent) {
    const std::byte* in = collectives_.part(member++).data();
    if (tokens.size() == 0) continue;
    for (int row = 0; row < std::ssize(rows); ++row) {
      if (!rows[row].whole) continue;
      std::memcpy(&joined_.row(row)[tokens.first], in, tokens.size() * sizeof(float));
      in += tokens.size() * sizeof(float);
    }
    for (int row = 0; row < std::ssize(rows); ++row) {
      if (rows[row].whole) continue;
      Best best{};
      std::memcpy(&best, std::exchange(in, in + sizeof best), sizeof best);
      const bool broken = best.token == LogitRow::kBroken;
      if (!broken && best.logit <= highest[row]) continue;
      highest[row] = broken ? std::numeric_limits<float>::infinity() : best.logit;
      rows[row].best = broken ? LogitRow::kBroken : tokens.first + best.token;
    }
  }
}

}  // namespace tandem
