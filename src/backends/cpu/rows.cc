#include "backends/cpu/rows.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "ops/kernel_table.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

constexpr int kCopiedPerValue = 4;  // in the time that one value is computed

float inverse_rms(const KernelTable& kernels, std::span<const float> x, float epsilon) {
  const int count = static_cast<int>(x.size());
  return 1 / std::sqrt(kernels.sum_squares(x.data(), count) / static_cast<float>(count) + epsilon);
}

// Encodes a row that fill(first column, count, buffer) produces piece by piece.
template <typename Fill>
void encode_pieces(const KernelTable& kernels, const Activations& out, int row, const Fill& fill) {
  constexpr int kPiece = 32 * kGroup;
  alignas(64) float piece[kPiece];
  for (int first = 0; first < out.columns; first += kPiece) {
    const int count = std::min(kPiece, out.columns - first);
    fill(first, count, piece);
    std::fill(piece + count, piece + round_up(count, kGroup), 0.0F);
    kernels.encode[static_cast<int>(out.format)](piece, divide_up(count, kGroup),
                                                 on_host(out.group(row, first / kGroup)),
                                                 input_group_bytes(out.format));
  }
}

}  // namespace

void embed_tokens(Cpu& cpu, std::span<const TokenId> tokens, const StoredTensor& table, float scale,
                  const HostTensor& out) {
  std::atomic<bool> cut_short = false;
  cpu.for_each_row(static_cast<int>(tokens.size()), out.columns, [&](int row) {
    const std::span<float> x = out.row(row);
    if (!fetch_row(table, tokens[row], x)) cut_short = true;
    if (scale != 1) cpu.kernels().scale(x.data(), scale, nullptr, out.columns, x.data());
  });
  if (cut_short) refuse_cut_short(table);
}

void normalize(Cpu& cpu, const HostTensor& x, const RmsNorm& norm, const Activations& out) {
  if (norm.epsilon == 0) return encode(cpu, x, out);
  const KernelTable& kernels = cpu.kernels();
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    const std::span<const float> values = x.row(row);
    const float factor = inverse_rms(kernels, values, norm.epsilon);
    encode_pieces(kernels, out, row, [&](int first, int count, float* piece) {
      const float* weights = norm.weights.size > 0 ? &on_host(norm.weights)[first] : nullptr;
      kernels.scale(&values[first], factor, weights, count, piece);
    });
  });
}

void normalize(Cpu& cpu, const HostTensor& x, const RmsNorm& norm, const HostTensor& out) {
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    if (x.data != out.data) std::ranges::copy(x.row(row), out.row(row).begin());
    normalize_in_place(cpu.kernels(), out.row(row), norm);
  });
}

void layer_norm(Cpu& cpu, const HostTensor& x, const LayerNorm& norm, const HostTensor& out,
                const Activations& rounded, Basis basis) {
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    cpu.kernels().layer_norm(x.row(row).data(), on_host(norm.weights.data), on_host(norm.bias.data),
                             norm.epsilon, x.columns, out.row(row).data());
    encode_pieces(cpu.kernels(), rounded, row, [&](int first, int count, float* piece) {
      std::copy_n(&out.row(row)[first], count, piece);
      if (basis == Basis::kHadamard) cpu.kernels().hadamard(piece, count / kGroup);
    });
  });
}

void reorder(Cpu& cpu, const Activations& x, const Vector& order, const Activations& out) {
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    const auto* groups = reinterpret_cast<const Int8Inputs*>(on_host(x.group(row, 0)));
    encode_pieces(cpu.kernels(), out, row, [&](int first, int count, float* piece) {
      for (int i = 0; i < count; ++i) {
        const auto column = static_cast<unsigned>(on_host(order)[first + i]);
        const Int8Inputs& group = groups[column / kGroup];
        piece[i] = static_cast<float>(group.values[column % kGroup]) * group.scale;
      }
    });
  });
}

void export_rows(Cpu& cpu, const Activations& x, std::span<std::byte> out) {
  const std::size_t bytes = x.exported_row_bytes();
  cpu.for_each_row(x.rows, x.columns / kCopiedPerValue + 1, [&](int row) {
    std::byte* to = &out[row * bytes];
    if (x.format != ActivationFormat::kInt8)
      return void(std::memcpy(to, on_host(x.group(row, 0)), bytes));
    for (int group = 0; group * kGroup < x.columns; ++group, to += kExportedInt8Bytes)
      std::memcpy(to, on_host(x.group(row, group)), kExportedInt8Bytes);
  });
}

void import_rows(Cpu& cpu, const Activations& x, std::span<const std::byte> in) {
  const std::size_t bytes = x.exported_row_bytes();
  cpu.for_each_row(x.rows, x.columns / kCopiedPerValue + 1, [&](int row) {
    const std::byte* from = &in[row * bytes];
    if (x.format != ActivationFormat::kInt8)
      return void(std::memcpy(on_host(x.group(row, 0)), from, bytes));
    for (int index = 0; index * kGroup < x.columns; ++index, from += kExportedInt8Bytes) {
      auto& group = *reinterpret_cast<Int8Inputs*>(on_host(x.group(row, index)));
      std::memcpy(&group, from, kExportedInt8Bytes);
      std::int16_t halves[2] = {};
      for (int half = 0; half < 2; ++half) {
        for (int i = 0; i < kGroup / 2; ++i)
          halves[half] =
              static_cast<std::int16_t>(halves[half] + group.values[half * kGroup / 2 + i]);
      }
      group.first_half_offset = -128 * halves[0];
      group.offset = -128 * (halves[0] + halves[1]);
      group.total = static_cast<float>(halves[0] + halves[1]) * group.scale;
    }
  });
}

void add_silu(Cpu& cpu, const HostTensor& x, const HostTensor& gates) {
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    float* gate = gates.row(row).data();
    cpu.kernels().sigmoid_gate(gate, gate, x.columns);
    cpu.kernels().add_scaled(x.row(row).data(), gate, 1, x.columns);
  });
}

void add_rows(Cpu& cpu, const HostTensor& x, const HostTensor& y) {
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    cpu.kernels().add_scaled(x.row(row).data(), y.row(row).data(), 1, x.columns);
  });
}

void copy_rows(Cpu& cpu, const HostTensor& x, std::span<const int> rows, const HostTensor& out) {
  cpu.for_each_row(static_cast<int>(rows.size()), x.columns,
                   [&](int row) { std::ranges::copy(x.row(rows[row]), out.row(row).begin()); });
}

void encode(Cpu& cpu, const HostTensor& x, const Activations& out) {
  cpu.for_each_row(x.rows, x.columns,
                   [&](int row) { encode_row(cpu.kernels(), x.row(row), out, row); });
}

// Threads split the columns, since a row may move to where another still stands.
void keep_rows(Cpu& cpu, const HostTensor& x, std::span<const int> kept) {
  constexpr int kStripe = 64;
  const int rows = static_cast<int>(kept.size());
  int first = 0;
  while (first < rows && kept[first] == first) ++first;
  if (first == rows) return;
  cpu.for_each_row(divide_up(x.columns, kStripe), (rows - first) * kStripe, [&](int stripe) {
    const int column = stripe * kStripe;
    const HostTensor part = x.slice_columns(column, std::min(kStripe, x.columns - column));
    for (int row = first; row < rows; ++row)
      std::ranges::copy(part.row(kept[row]), part.row(row).begin());
  });
}

void normalize_in_place(const KernelTable& kernels, std::span<float> x, const RmsNorm& norm) {
  if (norm.epsilon == 0) return;
  kernels.scale(x.data(), inverse_rms(kernels, x, norm.epsilon), on_host(norm.weights.data),
                static_cast<int>(x.size()), x.data());
}

void encode_row(const KernelTable& kernels, std::span<const float> x, const Activations& out,
                int row) {
  encode_pieces(kernels, out, row,
                [&](int first, int count, float* piece) { std::copy_n(&x[first], count, piece); });
}

// The kernel takes many groups at once, so they are gathered down the rows if those have few.
void encode_rows(const KernelTable& kernels, const HostTensor& x, const Activations& out) {
  constexpr int kRowsAtOnce = 16;
  if (x.columns % kGroup != 0 || x.columns / kGroup >= std::min(x.rows, kRowsAtOnce)) {
    for (int row = 0; row < x.rows; ++row) encode_row(kernels, x.row(row), out, row);
    return;
  }
  alignas(kCacheLine) float groups[kRowsAtOnce][kGroup];
  for (int first = 0; first < x.rows; first += kRowsAtOnce) {
    const int rows = std::min(kRowsAtOnce, x.rows - first);
    for (int group = 0; group < x.columns / kGroup; ++group) {
      for (int i = 0; i < rows; ++i)
        std::memcpy(groups[i], &x.row(first + i)[group * kGroup], sizeof(groups[i]));
      kernels.encode[static_cast<int>(out.format)](groups[0], rows,
                                                   on_host(out.group(first, group)), out.stride);
    }
  }
}

}  // namespace tandem
