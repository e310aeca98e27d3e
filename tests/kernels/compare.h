#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/rows.h"
#include "ops/tensor.h"

namespace tandem {

// Compared as bits, since 0 equals -0 and NaN equals nothing.
inline std::vector<std::uint32_t> bits(std::span<const float> values) {
  std::vector<std::uint32_t> result;
  for (const float value : values) result.push_back(std::bit_cast<std::uint32_t>(value));
  return result;
}

inline HostTensor view(std::vector<float>& values, int rows) {
  const std::size_t columns = values.size() / rows;
  return {values.data(), rows, static_cast<int>(columns), columns};
}

// As if one task had made all of `outputs`.
inline void run_on(Cpu& cpu, const HostTensor& outputs, const CpuEpilogue& epilogue) {
  cpu.pool().for_each(1, [&](int, int) { epilogue.run(0, outputs.rows, 0, outputs.columns); });
}

// The rows of f32 activations.
inline std::vector<float> floats_of(const Activations& activations) {
  std::vector<float> values;
  for (int row = 0; row < activations.rows; ++row) {
    const auto* first = reinterpret_cast<const float*>(on_host(activations.group(row, 0)));
    values.insert(values.end(), first, first + activations.columns);
  }
  return values;
}

// Returns the floats that compute(cpu) gives with the scalar kernels on one thread, and expects the
// same bits from every instruction set on three.
template <typename Compute>
std::vector<float> on_every_isa(const Compute& compute) {
  Cpu scalar(Isa::kScalar, 1);
  std::vector<float> expected = compute(scalar);
  for (const Isa isa : supported_isas()) {
    Cpu cpu(isa, 3);
    EXPECT_EQ(bits(compute(cpu)), bits(expected)) << isa_name(isa);
  }
  return expected;
}

}  // namespace tandem
