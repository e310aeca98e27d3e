#include "sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "ops/portable_math.h"
#include "ops/softmax.h"
#include "sampling/random.h"

namespace tandem {
namespace {

// Finite even at the coldest temperature, so that no NaN can arise.
constexpr float kMaskedLogit = -1e30F;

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

template <typename Candidates>
std::uint64_t share_of_mass(const Candidates& candidates, float share) {
  const double mass = std::ceil(share * static_cast<double>(total_mass(candidates)));
  return static_cast<std::uint64_t>(std::max(mass, 1.0));
}

template <typename Candidate>
Candidate draw(std::span<Candidate> candidates, std::uint64_t random) {
  Candidate drawn{1, 0};
  double least = std::numeric_limits<double>::infinity();
  for (const Candidate& each : candidates) {
    const TokenNoise noise(random, each.token);
    if (noise.lower_bound() >= least * each.weight) continue;
    const double time = noise.exponential() / each.weight;
    if (time >= least) continue;
    least = time;
    drawn = each;
  }
  return drawn;
}

// Orders candidates from the highest rank down.
template <typename Rank>
auto ranks_higher(const Rank& rank) {
  return [rank](const auto& a, const auto& b) {
    // One comparison, since a branch here is a coin toss. Ranks are positive, so their bits ascend.
    const auto key = [&](const auto& each) {
      return std::int64_t{std::bit_cast<std::int32_t>(rank(each.weight))} << 32 |
             (0x7fffffff - each.token);
    };
    return key(a) > key(b);
  };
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

Sampler::Sampler(const KernelTable& kernels, Arena& arena, int vocab_size)
    : kernels_(kernels),
      weights_(arena.allocate<float>(vocab_size)),
      candidates_(arena.allocate<Candidate>(vocab_size)),
      boundary_(arena.allocate<Candidate>(vocab_size)),
      histogram_(arena.allocate<std::uint64_t>(bucket_of(kLightest) + 1)) {}

std::span<Sampler::Candidate> Sampler::gather(float floor) {
  std::size_t count = 0;
  for (TokenId token = 0; token < std::ssize(weights_); ++token) {
    candidates_[count] = {weights_[token], token};
    // Only broken weights, whose logits are not numbers, can give a weight above one.
    count += int{weights_[token] >= floor} & int{weights_[token] <= 1};
  }
  return candidates_.first(count);
}

// Keeps the fewest of the best candidates whose measures add up to `target`. A rank has a weight's
// range. A histogram finds the bucket where that happens, and only that bucket is sorted.
template <typename Measure, typename Rank>
std::span<Sampler::Candidate> Sampler::keep_best(std::span<Candidate> candidates,
                                                 std::uint64_t target, Measure measure, Rank rank) {
  std::ranges::fill(histogram_, 0);
  for (const Candidate& each : candidates) {
    histogram_[bucket_of(rank(each.weight))] += measure(each.weight);
  }
  std::size_t bucket = 0;
  for (; bucket < histogram_.size() && histogram_[bucket] < target; ++bucket) {
    target -= histogram_[bucket];
  }
  if (bucket == histogram_.size()) return candidates;

  const auto better = ranks_higher(rank);
  const auto in_bucket = [&](const Candidate& each) {
    return bucket_of(rank(each.weight)) == bucket;
  };
  auto last = boundary_.begin();
  std::sort(last, std::ranges::copy_if(candidates, last, in_bucket).out, better);
  for (; measure(last->weight) < target; ++last) target -= measure(last->weight);
  return keep_if(candidates, [&](const Candidate& each) { return !better(*last, each); });
}

// A token is typical if its surprise is near the entropy: if its weight is near the weights'
// geometric mean.
std::span<Sampler::Candidate> Sampler::keep_typical(std::span<Candidate> candidates, float share) {
  if (candidates.empty()) return candidates;
  double total = 0;
  double total_log = 0;
  for (const Candidate& each : candidates) {
    total += each.weight;
    total_log += each.weight * portable_log(each.weight);
  }
  const auto mean =
      std::clamp(static_cast<float>(portable_exp(total_log / total)), kLightest, 1.0F);
  const auto nearness = [mean](float weight) {
    return std::min(weight, mean) / std::max(weight, mean);
  };
  return keep_best(candidates, share_of_mass(candidates, share), mass_of, nearness);
}

std::span<const float> Sampler::penalize(std::span<const float> logits, const Penalties& penalties,
                                         TokenMask mask) {
  if (!penalties.active() && mask.words.empty()) return logits;
  std::ranges::copy(logits, weights_.begin());
  penalties.apply(weights_);
  mask.overwrite(weights_, kMaskedLogit);
  return weights_;
}

std::span<Sampler::Candidate> Sampler::shortlist(std::span<const float> logits,
                                                 const SamplingOptions& options, TokenMask mask) {
  softmax_weights(kernels_, logits, options.temperature, weights_);
  mask.overwrite(weights_, 0);  // at any temperature
  // Top-p is a share of what top-k leaves, before min-p; without top-p, min-p can go first.
  const bool nucleus = options.top_p < 1;
  auto candidates = gather(nucleus ? kLightest : std::max(kLightest, options.min_p));
  if (options.top_k > 0) {
    candidates = keep_best(
        candidates, options.top_k, [](float) { return std::uint64_t{1}; }, std::identity());
  }
  if (nucleus) {
    candidates =
        keep_best(candidates, share_of_mass(candidates, options.top_p), mass_of, std::identity());
  }
  if (nucleus && options.min_p > 0) {
    candidates =
        keep_if(candidates, [&](const Candidate& each) { return each.weight >= options.min_p; });
  }
  return options.typical_p < 1 ? keep_typical(candidates, options.typical_p) : candidates;
}

TokenId Sampler::pick(std::span<const float> logits, const SamplingOptions& options,
                      const Penalties& penalties, std::uint64_t random, TokenMask mask) {
  logits = penalize(logits, penalties, mask);
  if (options.greedy()) return argmax(kernels_, logits);
  return draw(shortlist(logits, options, mask), random).token;
}

ScoredToken Sampler::pick_scored(std::span<const float> logits, const SamplingOptions& options,
                                 const Penalties& penalties, std::uint64_t random, int top_count,
                                 TokenMask mask) {
  logits = penalize(logits, penalties, mask);
  if (options.temperature == 0) {
    ScoredToken best = score(logits, argmax(kernels_, logits), top_count);
    std::erase_if(best.top, [&](const TokenLogprob& each) { return !mask.allows(each.token); });
    return best;
  }

  const std::span<Candidate> candidates = shortlist(logits, options, mask);
  const auto total = static_cast<double>(std::max<std::uint64_t>(total_mass(candidates), 1));
  const auto scored = [&](const Candidate& each) {
    const double chance = static_cast<double>(mass_of(each.weight)) / total;
    return TokenLogprob{each.token, static_cast<float>(portable_log(chance))};
  };
  const auto [token, logprob] = scored(draw(candidates, random));
  std::vector<TokenLogprob> top(std::min<std::size_t>(top_count, candidates.size()));
  std::partial_sort(candidates.begin(), candidates.begin() + std::ssize(top), candidates.end(),
                    ranks_higher(std::identity()));
  std::ranges::transform(candidates.first(top.size()), top.begin(), scored);
  return {token, logprob, std::move(top)};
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

  const float logit = logits[token];  // `logits` may be the scratch memory
  const double normalizer = log_normalizer(kernels_, logits, weights_);
  for (TokenLogprob& entry : top) entry.logprob = static_cast<float>(entry.logprob - normalizer);
  return {token, static_cast<float>(logit - normalizer), std::move(top)};
}

}  // namespace tandem
