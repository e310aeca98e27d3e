#pragma once

// The single-threaded routines that each instruction set provides. scalar/ defines their bits.
//
// Files built with an instruction set's flags must not emit an inline function that other files
// also use, or the linker might pick that copy for a CPU without the instructions. So they include
// no standard algorithms or containers, and their helpers are static or always inlined.

#include <cstddef>
#include <cstdint>

#include "ops/int8_cache.h"
#include "ops/layout.h"
#include "ops/nonlinearity.h"

namespace tandem {

constexpr int kMaxTileRows = 8;
// A tall tile has enough rows to pay for unpacking its weights first.
constexpr int kFewestTallRows = 32;
constexpr int kMostTallRows = 256;
constexpr int kProbeProducts = 768;

// A few rows of activations times one panel.
struct Tile {
  const std::byte* weights;
  const std::byte* inputs;
  std::size_t input_stride;  // bytes
  int rows;
  int groups;
  const float* bias;  // kPanel values, or null
  float* out;
  std::size_t out_stride;  // floats
  int columns;             // how many of the panel's outputs are written
  bool add;                // to what `out` holds
  float scale;             // of the outputs, after the bias
  // Weights that are needed soon, to be fetched at this many cache lines for each group.
  const std::byte* upcoming;
  int upcoming_lines;
};

using Multiply = void (*)(const Tile& tile);

struct SpanQuery {
  const float* values;
  int begin;  // the keys that it sees, counted from the span's start; never empty
  int end;
  Partial* partial;  // the span is folded into it
  // Unless null, bias[token - biased_from] is added to the scores from that token on.
  const float* bias;
  int biased_from;
  const Int8Query* rounded;  // with an int8 cache, in place of the values
};

// Queries that share one head's keys and values, over one span.
struct SpanJob {
  const SpanQuery* queries;
  int query_count;
  // For each page of the span that a query sees. With an int8 cache, the keys point to each
  // Int8Head, and those of pages that no query sees must be readable too.
  const std::byte* const* keys;    // [key_size][kPageTokens]
  const std::byte* const* values;  // [kPageTokens][padded_head_size(key_size)]
  int key_size;
  int value_size;
  float scale;
  // The next job's 2 * kSpanPages runs of keys and of values, which are fetched meanwhile.
  const std::byte* const* upcoming;
};

// Consecutive rows of a sequence, through one strip of one head's recurrent state.
struct DeltaJob {
  float* state;  // [key_size][kStateStrip]
  int key_size;
  int columns;  // how many of the strip's are in use
  int rows;
  const float* queries;
  const float* keys;
  float* values;       // replaced by the outputs
  std::size_t stride;  // of those three, in floats
  const float* decays;
  const float* strengths;
  std::size_t gate_stride;
  float skip;  // in Mamba-2
};

struct KernelTable {
  int one_pass_rows;  // a taller tile passes over its panel more than once
  int tile_rows[kActivationFormats];
  Multiply multiply[kPackedFormats];
  Multiply multiply_tall[kPackedFormats];  // null where it would be no faster
  // Turns kPanel rows of kGroup floats, `stride` floats apart, into a block of weights.
  void (*pack[kRoundedFormats])(const float* rows, std::size_t stride, std::byte* out);
  // Turns `groups` runs of kGroup floats into groups of activations, `stride` bytes apart.
  void (*encode[kActivationFormats])(const float* x, int groups, std::byte* out,
                                     std::size_t stride);

  // Indexed by CacheType.
  void (*attend[kCacheTypes])(const SpanJob& job);
  // As in scalar/quantize_head.h.
  std::uint16_t (*quantize_head)(const float* head, int count, HeadPart part, std::int8_t* levels);
  void (*quantize_query)(const float* head, int count, float score_scale, Int8Query& out);
  void (*fold)(Partial* into, const Partial* from, int head_size);
  // For each key, the sum over the queries of weight * max(score, 0). Their ranges are equal, and
  // start at 0. `scores` has room for a span.
  void (*score_index[2])(const SpanJob& job, const float* weights, float* scores);

  // Indexed by RecurrentRule.
  void (*recur[2])(const DeltaJob& job);
  // One step of a causal filter for each of `count` channels. `weights` has `kernel_size` rows and
  // `history` one fewer, oldest first and `stride` apart. `x` joins the history, and gives way to
  // the result.
  void (*convolve)(float* x, int count, float* history, const float* weights, int kernel_size,
                   std::size_t stride);

  // Into `gate`, for a multiple of kGroup values.
  void (*gate)(float* gate, const float* up, int count, const Gating& gating);
  // x *= sigmoid(gate). `gate` may be `x`.
  void (*sigmoid_gate)(float* x, const float* gate, int count);
  // x = function(x), indexed by Nonlinearity.
  void (*activate[kNonlinearities])(float* x, int count);
  // out = (x - mean) / sqrt(variance + epsilon) * weights + bias. `out` may be `x`.
  void (*layer_norm)(const float* x, const float* weights, const float* bias, float epsilon,
                     int count, float* out);
  // The Walsh-Hadamard transform of each run of kGroup values, unscaled.
  void (*hadamard)(float* x, int groups);
  // sum += x * factor
  void (*add_scaled)(float* sum, const float* x, float factor, int count);
  // out = a * b * factor, or that is added to it. Unless `b_varies`, one value stands for all of
  // `b`. `out` may be either.
  void (*multiply_values)(const float* a, const float* b, bool b_varies, float factor, bool add,
                          int count, float* out);
  // out = x * factor, times `weights` unless null. `out` may be `x`.
  void (*scale)(const float* x, float factor, const float* weights, int count, float* out);
  // Turns each pair (x[i], x[i + pairs]) by its angle.
  void (*rotate)(float* x, const float* cos, const float* sin, int pairs);
  // Rounds to nearest, and saturates.
  void (*to_f16)(const float* x, int count, std::uint16_t* out);
  float (*sum_squares)(const float* x, int count);
  float (*dot)(const float* a, const float* b, int count);
  // The first index of the largest value.
  int (*argmax)(const float* x, int count);
  // out = exp((x - shift) * factor); returns the sum. `out` may be `x`.
  float (*exp_sum)(const float* x, int count, float shift, float factor, float* out);

  // For measuring the machine; their results only keep the work from being optimized away.
  // Reads a multiple of 256 bytes.
  std::uint32_t (*read_memory)(const std::byte* from, std::size_t bytes);
  // Does `rounds` * kProbeProducts multiply-adds, in registers.
  float (*multiply_in_registers[kActivationFormats])(int rounds);
};

extern const KernelTable kScalarKernels;

}  // namespace tandem
