#include "kernels/rows.h"

#include <algorithm>
#include <cmath>

#include "kernels/isa/table.h"
#include "kernels/stored_values.h"

namespace tandem {
namespace {

float inverse_rms(const KernelTable& kernels, std::span<const float> x, float epsilon) {
  const int count = static_cast<int>(x.size());
  return 1 / std::sqrt(kernels.sum_squares(x.data(), count) / static_cast<float>(count) + epsilon);
}

// Encodes a row that fill(first column, count, buffer) produces piece by piece.
template <typename Fill>
void encode_pieces(const KernelTable& kernels, const Operand& out, int row, const Fill& fill) {
  constexpr int kPiece = 32 * kGroup;
  alignas(64) float piece[kPiece];
  for (int first = 0; first < out.columns; first += kPiece) {
    const int count = std::min(kPiece, out.columns - first);
    fill(first, count, piece);
    std::fill(piece + count, piece + round_up(count, kGroup), 0.0F);
    kernels.encode[static_cast<int>(out.precision)](piece, divide_up(count, kGroup),
                                                    out.group(row, first / kGroup),
                                                    input_group_bytes(out.precision));
  }
}

}  // namespace

void embed(Cpu& cpu, const StoredTensor& table, std::span<const TokenId> tokens,
           const Tensor& out) {
  cpu.for_each_row(out.rows, out.columns,
                   [&](int row) { read_floats(table, tokens[row], 0, out.row(row)); });
}

void normalize(Cpu& cpu, const Tensor& x, const RmsNorm& norm, const Operand& out) {
  if (norm.weights.empty()) return encode(cpu, x, out);
  const KernelTable& kernels = cpu.kernels();
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    const std::span<const float> values = x.row(row);
    const float factor = inverse_rms(kernels, values, norm.epsilon);
    encode_pieces(kernels, out, row, [&](int first, int count, float* piece) {
      kernels.scale(&values[first], factor, &norm.weights[first], count, piece);
    });
  });
}

void normalize(Cpu& cpu, const Tensor& x, const RmsNorm& norm, const Tensor& out) {
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    if (x.data != out.data) std::ranges::copy(x.row(row), out.row(row).begin());
    if (!norm.weights.empty()) normalize_in_place(cpu.kernels(), out.row(row), norm);
  });
}

void add_silu(Cpu& cpu, const Tensor& x, const Tensor& gates) {
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    float* gate = gates.row(row).data();
    cpu.kernels().sigmoid_gate(gate, gate, x.columns);
    cpu.kernels().add_scaled(x.row(row).data(), gate, 1, x.columns);
  });
}

void gather_rows(Cpu& cpu, const Tensor& x, std::span<const int> rows, const Tensor& out) {
  cpu.for_each_row(static_cast<int>(rows.size()), x.columns,
                   [&](int row) { std::ranges::copy(x.row(rows[row]), out.row(row).begin()); });
}

void encode(Cpu& cpu, const Tensor& x, const Operand& out) {
  cpu.for_each_row(x.rows, x.columns,
                   [&](int row) { encode_row(cpu.kernels(), x.row(row), out, row); });
}

// Threads split the columns, since a row may move to where another still stands.
Tensor keep_rows(Cpu& cpu, const Tensor& x, std::span<const int> kept) {
  constexpr int kStripe = 64;
  const int rows = static_cast<int>(kept.size());
  int first = 0;
  while (first < rows && kept[first] == first) ++first;
  if (first == rows) return x.first_rows(rows);
  cpu.for_each_row(divide_up(x.columns, kStripe), (rows - first) * kStripe, [&](int stripe) {
    const int column = stripe * kStripe;
    const Tensor part = x.slice_columns(column, std::min(kStripe, x.columns - column));
    for (int row = first; row < rows; ++row)
      std::ranges::copy(part.row(kept[row]), part.row(row).begin());
  });
  return x.first_rows(rows);
}

void normalize_in_place(const KernelTable& kernels, std::span<float> x, const RmsNorm& norm) {
  kernels.scale(x.data(), inverse_rms(kernels, x, norm.epsilon), norm.weights.data(),
                static_cast<int>(x.size()), x.data());
}

void encode_row(const KernelTable& kernels, std::span<const float> x, const Operand& out, int row) {
  encode_pieces(kernels, out, row,
                [&](int first, int count, float* piece) { std::copy_n(&x[first], count, piece); });
}

}  // namespace tandem
