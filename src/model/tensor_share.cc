#include "model/tensor_share.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "base/check.h"

namespace tandem {
namespace {

// Consecutive runs of `count` things, in proportion to the weights.
std::vector<Interval> apportion(int count, std::span<const int> weights) {
  const std::int64_t total = std::reduce(weights.begin(), weights.end());
  std::vector<Interval> runs;
  runs.reserve(weights.size());
  for (std::int64_t so_far = 0; const int weight : weights) {
    so_far += weight;
    runs.push_back({runs.empty() ? 0 : runs.back().end,
                    static_cast<int>((2 * so_far * count + total) / (2 * total))});
  }
  return runs;
}

}  // namespace

Split Split::operator*(int factor) const {
  Split scaled{sent, own * factor};
  for (Interval& each : scaled.sent) each = each * factor;
  return scaled;
}

Split TensorShare::split(int count, int grain) const {
  const int grains = divide_up(count, grain);
  if (members() == 1 || grains == 1) return {{}, {0, count}};
  Split result{apportion(grains, weights)};
  result.own = result.sent[member].size() > 0 ? result.sent[member] : Interval{0, 1};
  result = result * grain;
  for (Interval& each : result.sent)
    each = {std::min(each.first, count), std::min(each.end, count)};
  result.own.end = std::min(result.own.end, count);
  return result;
}

Split TensorShare::split_outputs(int outputs, int inputs) const {
  constexpr int kNarrow = 16;  // as a router is
  return split(outputs, outputs <= inputs / kNarrow ? outputs : kPanel);
}

HeadSplit TensorShare::split_heads(const HeadShape& shape) const {
  const int grain = panel_grain(shape.head_size);
  const int sharing = shape.query_heads / shape.cache_heads;
  if (shape.cache_heads % grain != 0) return {{{}, {0, shape.query_heads}}, {0, shape.cache_heads}};
  if (shape.cache_heads >= members() || grain > 1 || sharing == 1) {
    const Split cached = split(shape.cache_heads, grain);
    return {cached * sharing, cached.own};
  }

  // Several members hold each cache head, and share its queries.
  HeadSplit result;
  for (int head = 0;
       const auto [first, end] : apportion(members(), std::vector(shape.cache_heads, 1))) {
    for (const Interval queries :
         apportion(sharing, std::span(weights).subspan(first, end - first)))
      result.query_heads.sent.push_back(queries + head * sharing);
    if (member >= first && member < end) result.cache_heads = {head, head + 1};
    ++head;
  }
  const Interval sent = result.query_heads.sent[member];
  result.query_heads.own =
      sent.size() > 0 ? sent : Interval{0, 1} + result.cache_heads.first * sharing;
  return result;
}

int panel_grain(int size) { return kPanel / std::gcd(size, kPanel); }

void add_panels(std::vector<int>& panels, Interval outputs) {
  TANDEM_ASSERT(outputs.first % kPanel == 0);
  for (int panel = outputs.first / kPanel; panel * kPanel < outputs.end; ++panel)
    panels.push_back(panel);
}

std::vector<int> own_panels(const Split& columns, bool gated) {
  std::vector<int> panels;
  if (columns.is_whole()) return panels;
  add_panels(panels,
             Interval{columns.own.first, round_up(columns.own.end, kPanel)} * (gated ? 2 : 1));
  return panels;
}

}  // namespace tandem
