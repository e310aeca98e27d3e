// The specification: every instruction set gives exactly these bits.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "ops/kernel_table.h"
#include "ops/quantized_group.h"
#include "ops/scalar/attention.h"
#include "ops/scalar/elementwise.h"
#include "ops/scalar/float_bits.h"
#include "ops/scalar/input_grid.h"
#include "ops/scalar/lanes.h"
#include "ops/scalar/quantize.h"
#include "ops/scalar/quantize_head.h"

namespace tandem {
namespace {

float add_group(float sum, const F32Weights& w, int column, const F32Inputs& x) {
  for (int i = 0; i < kGroup; ++i) sum = std::fma(w.values[i][column], x.values[i], sum);
  return sum;
}

// The odd input of each pair comes first, as in vdpbf16ps.
float add_group(float sum, const Bf16Weights& w, int column, const Bf16Inputs& x) {
  for (int pair = 0; pair < kGroup / 2; ++pair) {
    for (const int i : {1, 0}) {
      sum = std::fma(from_bf16(w.values[pair][column][i]), from_bf16(x.values[2 * pair + i]), sum);
    }
  }
  return sum;
}

float add_group(float sum, const Int8Weights& w, int column, const Int8Inputs& x) {
  int dot = 0;
  for (int i = 0; i < kGroup; ++i) dot += (w.values[i / 4][column][i % 4] - 128) * x.values[i];
  return std::fma(static_cast<float>(dot), from_bf16(w.scales[column]) * x.scale, sum);
}

float add_group(float sum, const Int4Weights& w, int column, const Int8Inputs& x) {
  int dot = 0;
  for (int i = 0; i < kGroup; ++i) {
    const int byte = w.values[i / 8][column][i % 4];
    dot += ((i % 8 < 4 ? byte & 15 : byte >> 4) - 8) * x.values[i];
  }
  return std::fma(static_cast<float>(dot), from_bf16(w.scales[column]) * x.scale, sum);
}

// Of any quantized format. For int8 and int4 it comes to the same as the two above.
float add_group(float sum, const LevelLayout& layout, const QuantizedGroup& w,
                const Int8Inputs& x) {
  const int size = kGroup / layout.parts;
  for (int part = 0; part < layout.parts; ++part) {
    int dot = 0;
    int inputs = 0;
    for (int i = part * size; i < (part + 1) * size; ++i) {
      dot += w.value(layout, i) * x.values[i];
      inputs += x.values[i];
    }
    sum = std::fma(static_cast<float>(dot), w.scale(part) * x.scale, sum);
    if (!layout.has_offsets()) continue;
    sum = std::fma(w.offset(layout, part), static_cast<float>(inputs) * x.scale, sum);
  }
  return sum;
}

void write_sum(const Tile& tile, int row, int column, float sum) {
  if (tile.bias != nullptr) sum += tile.bias[column];
  float& out = tile.out[row * tile.out_stride + column];
  out = tile.add ? std::fma(sum, tile.scale, out) : sum * tile.scale;
}

template <typename Weights, typename Inputs>
void multiply(const Tile& tile) {
  const auto* weights = reinterpret_cast<const Weights*>(tile.weights);
  for (int row = 0; row < tile.rows; ++row) {
    const auto* inputs = reinterpret_cast<const Inputs*>(tile.inputs + row * tile.input_stride);
    for (int column = 0; column < tile.columns; ++column) {
      float sum = 0;
      for (int group = 0; group < tile.groups; ++group) {
        sum = add_group(sum, weights[group], column, inputs[group]);
      }
      write_sum(tile, row, column, sum);
    }
  }
}

[[gnu::noinline]] void multiply_levels(const LevelLayout& layout, const Tile& tile) {
  for (int column = 0; column < tile.columns; ++column) {
    std::array<float, kMaxTileRows> sums{};
    for (int group = 0; group < tile.groups; ++group) {
      const QuantizedGroup weights = unpack_group(layout, {kPanel, column, group}, tile.weights);
      for (int row = 0; row < tile.rows; ++row) {
        const auto* x = reinterpret_cast<const Int8Inputs*>(tile.inputs + row * tile.input_stride);
        sums[row] = add_group(sums[row], layout, weights, x[group]);
      }
    }
    for (int row = 0; row < tile.rows; ++row) write_sum(tile, row, column, sums[row]);
  }
}

template <int kFormat>
void multiply_stored(const Tile& tile) {
  multiply_levels(level_layout(static_cast<WeightFormat>(kFormat)), tile);
}

void encode_group(const float* x, F32Inputs& out) { std::copy_n(x, kGroup, out.values); }

void encode_group(const float* x, Bf16Inputs& out) {
  for (int i = 0; i < kGroup; ++i) out.values[i] = to_bf16(x[i]);
}

float rounding_error(const float* x, float inverse) {
  Lanes sums{};
  for (int i = 0; i < kGroup; ++i) {
    const float miss = x[i] * inverse - nearest_integer(x[i] * inverse);
    sums[i % kSumLanes] = std::fma(miss, miss, sums[i % kSumLanes]);
  }
  return total(sums);
}

void encode_group(const float* x, Int8Inputs& out) {
  float largest = 0;
  for (int i = 0; i < kGroup; ++i) {
    largest = std::max({largest, std::abs(x[i]) * kHeadroom, std::abs(x[i] + x[i ^ 1])});
  }
  float errors[kInputGrids];
  for (int grid = 0; grid < kInputGrids; ++grid)
    errors[grid] = rounding_error(x, grid_inverse(largest, grid));
  const int grid = best_grid(errors);
  const float inverse = grid_inverse(largest, grid);
  out.scale = grid_scale(largest, grid);
  out.offset = 0;
  for (int i = 0; i < kGroup; ++i) {
    out.values[i] = static_cast<std::int8_t>(std::lrint(x[i] * inverse));
    out.offset -= 128 * out.values[i];
    if (i < kGroup / 2) out.first_half_offset = out.offset;
  }
  out.total = static_cast<float>(-out.offset >> 7) * out.scale;
}

template <typename Inputs>
void encode(const float* x, int groups, std::byte* out, std::size_t stride) {
  for (int group = 0; group < groups; ++group) {
    encode_group(x + group * kGroup, *reinterpret_cast<Inputs*>(out + group * stride));
  }
}

void recur(const DeltaJob& job) {
  for (int row = 0; row < job.rows; ++row) {
    const float* query = job.queries + row * job.stride;
    const float* key = job.keys + row * job.stride;
    const float decay = job.decays[row * job.gate_stride];
    const float strength = job.strengths[row * job.gate_stride];
    for (int column = 0; column < job.columns; ++column) {
      const auto state = [&](int i) -> float& { return job.state[i * kStateStrip + column]; };
      float& value = job.values[row * job.stride + column];
      float recalled = 0;
      for (int i = 0; i < job.key_size; ++i) recalled = std::fma(key[i], state(i), recalled);
      const float change = (value - recalled * decay) * strength;
      value = 0;
      for (int i = 0; i < job.key_size; ++i) {
        state(i) = std::fma(key[i], change, state(i) * decay);
        value = std::fma(query[i], state(i), value);
      }
    }
  }
}

void scan(const DeltaJob& job) {
  for (int row = 0; row < job.rows; ++row) {
    const float* query = job.queries + row * job.stride;
    const float* key = job.keys + row * job.stride;
    const float decay = job.decays[row * job.gate_stride];
    for (int column = 0; column < job.columns; ++column) {
      float& value = job.values[row * job.stride + column];
      const float change = value * job.strengths[row * job.gate_stride];
      float output = 0;
      for (int i = 0; i < job.key_size; ++i) {
        float& state = job.state[i * kStateStrip + column];
        state = std::fma(key[i], change, state * decay);
        output = std::fma(query[i], state, output);
      }
      value = std::fma(value, job.skip, output);
    }
  }
}

void sigmoid_gate(float* x, const float* gate, int count) {
  for (int i = 0; i < count; ++i) x[i] /= 1 + exp_f32(-gate[i]);
}

float silu_of(float x) { return x / (1 + exp_f32(-x)); }
float sigmoid_of(float x) { return 1 / (1 + exp_f32(-x)); }

// max(x, 0) - |x| Phi(-|x|), which loses no digits on either side.
float gelu_of(float x) {
  const float size = std::abs(x);
  const float t = 1 / std::fma(size, kNormalTailSlope, 1.0F);
  float series = kNormalTailSeries[0];
  for (int term = 1; term < 5; ++term) series = std::fma(series, t, kNormalTailSeries[term]);
  const float tail = series * t * exp_f32(x * x * -0.5F);
  return std::fma(-size, tail, x > 0 ? x : 0.0F);
}

float gelu_tanh_of(float x) {
  return x / (1 + exp_f32(-x * std::fma(x * x, kGeluTanhCubic, kGeluTanhLinear)));
}

float tanh_of(float x) {
  if (std::isnan(x)) return x;
  const float small = exp_f32(std::abs(x) * -2);
  const float result = (1 - small) / (1 + small);
  return x < 0 ? -result : result;
}

float gated(float gate, float up, const Gating& gating) {
  const auto [kind, gate_limit, up_limit, sharpness] = gating;
  if (kind == Gating::kSilu) return silu_of(gate) * up;
  if (kind == Gating::kGeluTanh) return gelu_tanh_of(gate) * up;
  if (kind == Gating::kClamped) {
    gate = gate > gate_limit ? gate_limit : gate;
    up = up > up_limit ? up_limit : up < -up_limit ? -up_limit : up;
    return gate / (1 + exp_f32(-(gate * sharpness))) * (up + 1);
  }
  const auto capped = [](float x, float limit) { return tanh_of(x * (1 / limit)) * limit; };
  return capped(gate, gate_limit) / (1 + exp_f32(-gate)) * capped(up, up_limit);
}

void apply_gate(float* gate, const float* up, int count, const Gating& gating) {
  for (int i = 0; i < count; ++i) gate[i] = gated(gate[i], up[i], gating);
}

void multiply_values(const float* a, const float* b, bool b_varies, float factor, bool add,
                     int count, float* out) {
  for (int i = 0; i < count; ++i) {
    const float product = a[i] * b[b_varies ? i : 0];
    out[i] = add ? std::fma(product, factor, out[i]) : product * factor;
  }
}

template <float kFunction(float)>
void apply_to_each(float* x, int count) {
  for (int i = 0; i < count; ++i) x[i] = kFunction(x[i]);
}

// In two passes, since a large mean would swamp the variance in one.
void layer_norm(const float* x, const float* weights, const float* bias, float epsilon, int count,
                float* out) {
  Lanes sums{};
  for (int i = 0; i < count; ++i) sums[i % kSumLanes] += x[i];
  const float mean = total(sums) / static_cast<float>(count);
  Lanes squares{};
  for (int i = 0; i < count; ++i)
    squares[i % kSumLanes] = std::fma(x[i] - mean, x[i] - mean, squares[i % kSumLanes]);
  const float factor = 1 / std::sqrt(total(squares) / static_cast<float>(count) + epsilon);
  for (int i = 0; i < count; ++i) out[i] = std::fma((x[i] - mean) * factor, weights[i], bias[i]);
}

void hadamard(float* x, int groups) {
  for (int distance = 1; distance < kGroup; distance *= 2) {
    for (int i = 0; i < groups * kGroup; ++i) {
      if ((i & distance) != 0) continue;
      const float low = x[i];
      x[i] = low + x[i + distance];
      x[i + distance] = low - x[i + distance];
    }
  }
}

void round_to_f16(const float* x, int count, std::uint16_t* out) {
  for (int i = 0; i < count; ++i) out[i] = to_f16(x[i]);
}

float dot(const float* a, const float* b, int count) {
  Lanes sums{};
  for (int i = 0; i < count; ++i) sums[i % kSumLanes] = std::fma(a[i], b[i], sums[i % kSumLanes]);
  return total(sums);
}

float sum_squares(const float* x, int count) { return dot(x, x, count); }

int argmax(const float* x, int count) {
  return static_cast<int>(std::max_element(x, x + count) - x);
}

float exp_sum(const float* x, int count, float shift, float factor, float* out) {
  Lanes sums{};
  for (int i = 0; i < count; ++i) {
    out[i] = exp_f32((x[i] - shift) * factor);
    sums[i % kSumLanes] += out[i];
  }
  return total(sums);
}

std::uint32_t read_memory(const std::byte* from, std::size_t bytes) {
  std::byte seen{};
  for (std::size_t i = 0; i < bytes; ++i) seen |= from[i];
  return std::to_integer<std::uint32_t>(seen);
}

float multiply_in_registers(int rounds) {
  Lanes sums{};
  for (int i = 0; i < rounds * (kProbeProducts / kSumLanes); ++i) {
    for (float& sum : sums) sum = std::fma(sum, 0.5F, 1.0F);
  }
  return total(sums);
}

template <int... kStored>
consteval KernelTable scalar_kernels(std::integer_sequence<int, kStored...> /*formats*/) {
  return {
      .one_pass_rows = 1,
      .tile_rows = {kMaxTileRows, kMaxTileRows, kMaxTileRows},
      .multiply = {multiply<F32Weights, F32Inputs>, multiply<Bf16Weights, Bf16Inputs>,
                   multiply<Int8Weights, Int8Inputs>, multiply<Int4Weights, Int8Inputs>,
                   multiply_stored<kRoundedFormats + kStored>...},
      .pack = {pack_block<F32Weights>, pack_block<Bf16Weights>, pack_block<Int8Weights>,
               pack_block<Int4Weights>},
      .encode = {encode<F32Inputs>, encode<Bf16Inputs>, encode<Int8Inputs>},
      .attend = {attend<float>, attend<std::uint16_t>, attend_int8},
      .quantize_head = quantize_head<hadamard>,
      .quantize_query = quantize_query<hadamard>,
      .fold = fold,
      .score_index = {score_index<float>, score_index<std::uint16_t>},
      .recur = {recur, scan},
      .convolve = convolve,
      .gate = apply_gate,
      .sigmoid_gate = sigmoid_gate,
      .activate = {apply_to_each<gelu_of>, apply_to_each<gelu_tanh_of>, apply_to_each<tanh_of>,
                   apply_to_each<silu_of>, apply_to_each<sigmoid_of>, signed_root},
      .layer_norm = layer_norm,
      .hadamard = hadamard,
      .add_scaled = add_scaled,
      .multiply_values = multiply_values,
      .scale = scale,
      .rotate = rotate,
      .to_f16 = round_to_f16,
      .sum_squares = sum_squares,
      .dot = dot,
      .argmax = argmax,
      .exp_sum = exp_sum,
      .read_memory = read_memory,
      .multiply_in_registers = {multiply_in_registers, multiply_in_registers,
                                multiply_in_registers},
  };
}

}  // namespace

const KernelTable kScalarKernels =
    scalar_kernels(std::make_integer_sequence<int, kPackedFormats - kRoundedFormats>());

}  // namespace tandem
