#pragma once

// The specification of attention over one span, for every type of cache. Only kernels.cc includes
// it.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>

#include "ops/kernel_table.h"
#include "ops/scalar/elementwise.h"
#include "ops/scalar/lanes.h"

namespace tandem {

static inline float widen(float stored) { return stored; }
static inline float widen(std::uint16_t stored) { return from_f16(stored); }

template <typename Stored>
static inline float score_of(const SpanJob& job, const SpanQuery& query, int token) {
  const auto* keys = reinterpret_cast<const Stored*>(job.keys[token / kPageTokens]);
  float dot = 0;
  for (int i = 0; i < job.key_size; ++i)
    dot = std::fma(query.values[i], widen(keys[i * kPageTokens + token % kPageTokens]), dot);
  return dot * job.scale;
}

template <typename Stored>
static inline void score_index(const SpanJob& job, const float* weights, float* scores) {
  for (int token = 0; token < job.queries[0].end; ++token) {
    scores[token] = 0;
    for (int q = 0; q < job.query_count; ++q) {
      const float score = score_of<Stored>(job, job.queries[q], token);
      scores[token] = std::fma(score > 0 ? score : 0.0F, weights[q], scores[token]);
    }
  }
}

// Fills in the scores of the keys that a query sees, with their biases, and returns the largest.
template <typename ScoreOf>
static inline float score_span(const SpanQuery& query, std::span<float> scores,
                               const ScoreOf& score_of_key) {
  float max = -kInfinity;
  for (int token = query.begin; token < query.end; ++token) {
    scores[token] = score_of_key(token);
    if (query.bias != nullptr && token >= query.biased_from)
      scores[token] += query.bias[token - query.biased_from];
    max = std::max(max, scores[token]);
  }
  return max;
}

template <typename Stored>
static inline void attend(const SpanJob& job) {
  const auto value = [&](int token, int i) {
    const auto* values = reinterpret_cast<const Stored*>(job.values[token / kPageTokens]);
    return widen(values[token % kPageTokens * padded_head_size(job.key_size) + i]);
  };

  for (const SpanQuery& query : std::span(job.queries, job.query_count)) {
    std::array<float, kSpanTokens> scores;
    const float max =
        score_span(query, scores, [&](int token) { return score_of<Stored>(job, query, token); });
    Lanes sums{};
    for (int token = query.begin; token < query.end; ++token) {
      scores[token] = exp_f32(scores[token] - max);
      sums[token % kSumLanes] += scores[token];
    }
    const FoldFactors factors = fold_statistics(query.partial, max, total(sums));
    float* out = output_of(query.partial);
    for (int i = 0; i < job.value_size; ++i) {
      float mix = 0;
      for (int token = query.begin; token < query.end; ++token) {
        mix = std::fma(scores[token], value(token, i), mix);
      }
      out[i] = std::fma(mix, factors.added, out[i] * factors.kept);
    }
  }
}

namespace {

// The tokens of a span in an int8 cache.
struct Int8Span {
  const SpanJob& job;
  Int8Head head{int8_head_size(job.key_size)};

  template <typename T>
  T read(int token, int at) const {
    T entry;
    std::memcpy(&entry, job.keys[token / kPageTokens] + at, sizeof(T));
    return entry;
  }
  int key(int token, int i) const {
    return read<std::uint8_t>(token, head.key_at(token % kPageTokens, i)) - 128;
  }
  int value(int token, int i) const {
    return read<std::int8_t>(token, head.value_at(token % kPageTokens, i));
  }
  float key_scale(int token) const {
    return from_bf16(read<std::uint16_t>(token, head.key_scale_at(token % kPageTokens)));
  }
  float value_scale(int token) const {
    return from_bf16(read<std::uint16_t>(token, head.value_scale_at(token % kPageTokens)));
  }
};

}  // namespace

static inline float rough_exp(float x) {
  x = std::max(x, kLowestScore);
  const float shifted = std::fma(x, kLog2E, kRoundingShift);
  const float r = std::fma(x, kLog2E, kRoundingShift - shifted);
  const float power = std::fma(std::fma(kPowerSquare, r, kPowerLinear), r, 1.0F);
  return float_of(bits_of(power) + (bits_of(shifted) << 23));
}

// Rounds a block's weights in place, and returns their scale.
static inline float round_weights(std::span<float, kWeightBlock> weights) {
  std::array<float, kPageTokens> sums{};
  for (int token = 0; token < kWeightBlock; ++token) sums[token % kPageTokens] += weights[token];
  float extent = kSmallestGroup;
  for (int slot = 0; slot < kPageTokens; slot += 2)
    extent = std::max(extent, sums[slot] + sums[slot + 1]);
  for (float& weight : weights) weight = nearest_integer(weight * (kLargestWeightSum / extent));
  return extent * (1 / kLargestWeightSum);
}

static inline void attend_int8(const SpanJob& job) {
  const Int8Span span{job};
  for (const SpanQuery& query : std::span(job.queries, job.query_count)) {
    std::array<float, kSpanTokens> scores;
    const float max = score_span(query, scores, [&](int token) {
      int dot = 0;
      for (int i = 0; i < span.head.size; ++i) dot += query.rounded->levels[i] * span.key(token, i);
      return static_cast<float>(dot) * span.key_scale(token) * query.rounded->scale;
    });
    // A value's scale goes into its weight, so that the mix is a sum of integers.
    Lanes sums{};
    std::array<float, kSpanTokens> weights{};
    for (int token = query.begin; token < query.end; ++token) {
      const float weight = rough_exp(scores[token] - max);
      sums[token % kSumLanes] += weight;
      weights[token] = weight * span.value_scale(token);
    }
    std::array<float, kLargestHead> mix;
    std::fill_n(mix.begin(), job.value_size, 0.0F);
    for (int first = query.begin / kWeightBlock * kWeightBlock; first < query.end;
         first += kWeightBlock) {
      const float scale = round_weights(std::span(weights).subspan(first).first<kWeightBlock>());
      const int end = std::min(first + kWeightBlock, query.end);
      for (int i = 0; i < job.value_size; ++i) {
        int dot = 0;
        for (int token = std::max(first, query.begin); token < end; ++token)
          dot += static_cast<int>(weights[token]) * span.value(token, i);
        mix[i] = std::fma(static_cast<float>(dot), scale, mix[i]);
      }
    }
    const FoldFactors factors = fold_statistics(query.partial, max, total(sums));
    float* out = output_of(query.partial);
    for (int i = 0; i < job.value_size; ++i)
      out[i] = std::fma(mix[i], factors.added, out[i] * factors.kept);
  }
}

}  // namespace tandem
