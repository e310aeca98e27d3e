#pragma once

// The vector kernels, written once and built for each instruction set.

#include "backends/cpu/isa/tables.h"
#include "backends/cpu/simd/attend.h"
#include "backends/cpu/simd/encode.h"
#include "backends/cpu/simd/multiply.h"
#include "backends/cpu/simd/probes.h"
#include "backends/cpu/simd/recur.h"
#include "backends/cpu/simd/rows.h"
#include "ops/scalar/elementwise.h"
#include "ops/scalar/quantize.h"

namespace tandem {

static_assert(kFloatTileRows <= kMaxTileRows && kIntTileRows <= kMaxTileRows);

constexpr KernelTable kSimdKernels = {
    .one_pass_rows = kOnePassRows,
    .tile_rows = {kFloatTileRows, kFloatTileRows, kIntTileRows, kIntTileRows},
    .multiply = {multiply<F32Weights, F32Inputs, kFloatTileRows>,
                 multiply<Bf16Weights, Bf16Inputs, kFloatTileRows>,
                 multiply<Int8Weights, Int8Inputs, kIntTileRows>,
                 multiply<Int4Weights, Int8Inputs, kIntTileRows>},
    .pack = {pack_block<F32Weights>, pack_block<Bf16Weights>, pack_block<Int8Weights>,
             pack_block<Int4Weights>},
    .encode = {encode<F32Inputs>, encode<Bf16Inputs>, encode_int8},
    .attend = {attend<float>, attend<std::uint16_t>},
    .fold = fold,
    .recur = recur,
    .convolve = convolve,
    .gate = apply_gate,
    .sigmoid_gate = sigmoid_gate,
    .add_scaled = add_scaled,
    .scale = scale,
    .rotate = rotate,
    .to_f16 = round_to_f16,
    .sum_squares = sum_squares,
    .argmax = argmax,
    .exp_sum = exp_sum,
    .read_memory = read_memory,
    .multiply_in_registers = {probe_f32, probe_bf16, probe_bytes, probe_bytes},
};

}  // namespace tandem
