#pragma once

#include <cstdint>
#include <span>

#include "base/arena.h"
#include "grammar/token_mask.h"
#include "ops/softmax.h"
#include "sampling/options.h"
#include "sampling/penalties.h"
#include "sampling/scored_token.h"

namespace tandem {

// Picks and scores tokens, in time linear in the vocabulary. It holds one thread's scratch memory
// and no state; call it from a task of the Host's pool. Ties go to the lower token.
class Sampler {
 public:
  Sampler(const KernelTable& kernels, Arena& arena, int vocab_size);

  // `random` is the draw's 64 random bits. The mask must allow a token.
  TokenId pick(std::span<const float> logits, const SamplingOptions& options,
               const Penalties& penalties, std::uint64_t random, TokenMask mask = {});
  // Picks the same token, and scores it by the distribution that it was drawn from.
  ScoredToken pick_scored(std::span<const float> logits, const SamplingOptions& options,
                          const Penalties& penalties, std::uint64_t random, int top_count,
                          TokenMask mask = {});
  // By the model's own distribution: before bias, penalties and temperature.
  ScoredToken score(std::span<const float> logits, TokenId token, int top_count);

 private:
  // `weight` is the token's probability divided by the likeliest one's.
  struct Candidate {
    float weight;
    TokenId token;
  };

  std::span<const float> penalize(std::span<const float> logits, const Penalties& penalties,
                                  TokenMask mask);
  std::span<Candidate> shortlist(std::span<const float> logits, const SamplingOptions& options,
                                 TokenMask mask);
  std::span<Candidate> gather(float floor);
  template <typename Measure, typename Rank>
  std::span<Candidate> keep_best(std::span<Candidate> candidates, std::uint64_t target,
                                 Measure measure, Rank rank);
  std::span<Candidate> keep_typical(std::span<Candidate> candidates, float share);

  const KernelTable& kernels_;
  std::span<float> weights_;
  std::span<Candidate> candidates_;
  std::span<Candidate> boundary_;
  std::span<std::uint64_t> histogram_;
};

}  // namespace tandem
