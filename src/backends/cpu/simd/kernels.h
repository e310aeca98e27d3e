#pragma once

// The vector kernels, written once and built for each instruction set.

#include <utility>

#include "backends/cpu/isa/tables.h"
#include "backends/cpu/simd/attend.h"
#include "backends/cpu/simd/attend_int8.h"
#include "backends/cpu/simd/encode.h"
#include "backends/cpu/simd/hadamard.h"
#include "backends/cpu/simd/multiply_tall.h"
#include "backends/cpu/simd/nonlinearities.h"
#include "backends/cpu/simd/probes.h"
#include "backends/cpu/simd/recur.h"
#include "backends/cpu/simd/rows.h"
#include "ops/scalar/elementwise.h"
#include "ops/scalar/quantize.h"
#include "ops/scalar/quantize_head.h"

namespace tandem {

static_assert(kFloatTileRows <= kMaxTileRows && kIntTileRows <= kMaxTileRows);

template <int... kFormats>
static consteval KernelTable simd_kernels(std::integer_sequence<int, kFormats...> /*all*/) {
  return {
      .one_pass_rows = kOnePassRows,
      .tile_rows = {kFloatTileRows, kFloatTileRows, kIntTileRows},
      .multiply = {multiply<static_cast<WeightFormat>(kFormats)>...},
      .multiply_tall = {tall_kernel<static_cast<WeightFormat>(kFormats)>()...},
      .pack = {pack_block<F32Weights>, pack_block<Bf16Weights>, pack_block<Int8Weights>,
               pack_block<Int4Weights>},
      .encode = {encode<F32Inputs>, encode<Bf16Inputs>, encode_int8<>},
      .attend = {attend<float>, attend<std::uint16_t>, attend_int8},
      .quantize_head = quantize_head<hadamard_groups>,
      .quantize_query = quantize_query<hadamard_groups>,
      .fold = fold,
      .score_index = {score_index<float>, score_index<std::uint16_t>},
      .recur = {recur, scan},
      .convolve = convolve,
      .gate = apply_gate,
      .sigmoid_gate = sigmoid_gate,
      .activate = {apply_to_lanes<gelu_lanes>, apply_to_lanes<gelu_tanh_lanes>,
                   apply_to_lanes<tanh_lanes>, apply_to_lanes<silu_lanes>,
                   apply_to_lanes<sigmoid_lanes>, signed_root},
      .layer_norm = layer_norm_row,
      .hadamard = hadamard_groups,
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
      .multiply_in_registers = {probe_f32, probe_bf16, probe_bytes},
  };
}

constexpr KernelTable kSimdKernels =
    simd_kernels(std::make_integer_sequence<int, kPackedFormats>());

}  // namespace tandem
