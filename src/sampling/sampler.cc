#include "sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/softmax.h"

namespace tandem {
namespace {

// Masses are integers, so their sums are exact in any order. A lighter token is never drawn.
constexpr float kLightest = 0x1p-38F;

std::uint64_t mass_of(float weight) { return static_cast<std::int64_t>(weight / kLightest); }

// Heavier weights fall in lower buckets, 64 to a factor of two.
constexpr std::size_t bucket_of(float weight) {
  return (std::bit_cast<std::uint32_t>(1.0F) - std::bit_cast<std::uint32_t>(weight)) >> 17;
}

template <typename Candidates>
std::uint64_t total_mass(const Candidates& candidates) {
  std::uint64_t total = 0;
  for (const auto& candidate : candidates) total += mass_of(candidate.weight);
  return total;
}

// Removes the others, keeping the order.
template <typename T, typename Keep>
std::span<T> keep_if(std::span<T> items, const Keep& keep) {
  std::size_t count = 0;
  for (const T item : items) {
    items[count] = item;
    count += keep(item) ? 1 : 0;
  }
  return items.first(count);
}

}  // namespace

Sampler::Sampler(const Cpu& cpu, Arena& arena, int vocab_size)
    : cpu_(cpu),
      weights_(arena.allocate<float>(vocab_size)),
      candidates_(arena.allocate<Candidate>(vocab_size)),
      boundary_(arena.allocate<Candidate>(vocab_size)),
      histogram_(arena.allocate<std::uint64_t>(bucket_of(kLightest) + 1)) {}

std::span<Sampler::Candidate> Sampler::gather(float floor) {
  std::size_t count = 0;
  for (TokenId token = 0; token < std::ssize(weights_); ++token) {
    candidates_[count] = {weights_[token], token};
    // Only broken weights, whose logits are not numbers, can give a weight above one.
    count += (weights_[token] >= floor) & (weights_[token] <= 1);
  }
  return candidates_.first(count);
}

// Keeps the fewest of the likeliest candidates whose measures add up to `target`. A histogram finds
// the bucket where that happens, and only that bucket is sorted.
template <typename Measure>
std::span<Sampler::Candidate> Sampler::keep_likeliest(std::span<Candidate> candidates,
                                                      std::uint64_t target, Measure measure) {
  std::ranges::fill(histogram_, 0);
  for (const Candidate& each : candidates)
    histogram_[bucket_of(each.weight)] += measure(each.weight);
  std::size_t bucket = 0;
  for (; bucket < histogram_.size() && histogram_[bucket] < target; ++bucket) {
    target -= histogram_[bucket];
  }
  if (bucket == histogram_.size()) return candidates;

  const auto likelier = [](const Candidate& a, const Candidate& b) {
    return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
  };
  const auto in_bucket = [&](const Candidate& each) { return bucket_of(each.weight) == bucket; };
  auto last = boundary_.begin();
  std::sort(last, std::ranges::copy_if(candidates, last, in_bucket).out, likelier);
  for (; measure(last->weight) < target; ++last) target -= measure(last->weight);
  return keep_if(candidates, [&](const Candidate& each) { return !likelier(*last, each); });
}

TokenId Sampler::pick(std::span<const float> logits, const SamplingOptions& options,
                      const Penalties& penalties, std::uint64_t random) {
  if (penalties.active()) {
    std::ranges::copy(logits, weights_.begin());
    penalties.apply(weights_);
    logits = weights_;
  }
  if (options.temperature == 0 || options.top_k == 1) return argmax(cpu_, logits);

  softmax_weights(cpu_, logits, options.temperature, weights_);
  // Top-p is a share of what top-k leaves, before min-p; without top-p, min-p can go first.
  const bool nucleus = options.top_p < 1;
  auto candidates = gather(nucleus ? kLightest : std::max(kLightest, options.min_p));
  if (options.top_k > 0) {
    candidates = keep_likeliest(candidates, options.top_k, [](float) { return std::uint64_t{1}; });
  }
  if (nucleus) {
    const double share = std::ceil(options.top_p * static_cast<double>(total_mass(candidates)));
    candidates =
        keep_likeliest(candidates, static_cast<std::uint64_t>(std::max(share, 1.0)), mass_of);
    candidates =
        keep_if(candidates, [&](const Candidate& each) { return each.weight >= options.min_p; });
  }

  __extension__ using Wide = unsigned __int128;
  auto point = static_cast<std::uint64_t>(Wide{random} * total_mass(candidates) >> 64);
  for (const auto [weight, token] : candidates) {
    if (point < mass_of(weight)) return token;
    point -= mass_of(weight);
  }
  return 0;
}

ScoredToken Sampler::score(std::span<const float> logits, TokenId token, int top_count) {
  // Until the end, `top` is a heap of logits with the least likely one first.
  const auto likelier = [](const TokenLogprob& a, const TokenLogprob& b) {
    return a.logprob > b.logprob || (a.logprob == b.logprob && a.token < b.token);
  };
  const auto count = static_cast<TokenId>(std::min<std::size_t>(top_count, logits.size()));
  std::vector<TokenLogprob> top(count);
  for (TokenId id = 0; id < count; ++id) top[id] = {id, logits[id]};
  std::ranges::make_heap(top, likelier);
  for (TokenId id = count; count > 0 && id < std::ssize(logits); ++id) {
    if (logits[id] > top.front().logprob) {
      std::ranges::pop_heap(top, likelier);
      top.back() = {id, logits[id]};
      std::ranges::push_heap(top, likelier);
    }
  }
  std::ranges::sort_heap(top, likelier);

  const double normalizer = log_normalizer(cpu_, logits, weights_);
  for (TokenLogprob& entry : top) entry.logprob = static_cast<float>(entry.logprob - normalizer);
  return {token, static_cast<float>(logits[token] - normalizer), std::move(top)};
}

}  // namespace tandem
