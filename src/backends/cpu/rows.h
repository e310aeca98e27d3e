#pragma once

// Kernels that work on each row by itself.

#include <span>

#include "backends/cpu/cpu.h"
#include "base/stored_tensor.h"
#include "base/token.h"
#include "ops/tensor.h"

namespace tandem {

// out[i] = table[tokens[i]] * scale
void embed_tokens(Cpu& cpu, std::span<const TokenId> tokens, const StoredTensor& table, float scale,
                  const HostTensor& out);
// out = rms_norm(x), ready for a matrix.
void normalize(Cpu& cpu, const HostTensor& x, const RmsNorm& norm, const Activations& out);
void normalize(Cpu& cpu, const HostTensor& x, const RmsNorm& norm, const HostTensor& out);
// Also into `rounded`, unless that has no columns.
void layer_norm(Cpu& cpu, const HostTensor& x, const LayerNorm& norm, const HostTensor& out,
                const Activations& rounded = {}, Basis basis = Basis::kPlain);
// Column i of `out` is column order[i] of `x`.
void reorder(Cpu& cpu, const Activations& x, const Vector& order, const Activations& out);
// x += silu(gates), which it overwrites.
void add_silu(Cpu& cpu, const HostTensor& x, const HostTensor& gates);
// x += y
void add_rows(Cpu& cpu, const HostTensor& x, const HostTensor& y);
// out[i] = x[rows[i]]
void copy_rows(Cpu& cpu, const HostTensor& x, std::span<const int> rows, const HostTensor& out);
// out = x, ready for a matrix.
void encode(Cpu& cpu, const HostTensor& x, const Activations& out);
// As Backend::export_activations, and the reverse.
void export_rows(Cpu& cpu, const Activations& x, std::span<std::byte> out);
void import_rows(Cpu& cpu, const Activations& x, std::span<const std::byte> in);
// Moves the rows at `kept`, which ascend, to the top of `x`.
void keep_rows(Cpu& cpu, const HostTensor& x, std::span<const int> kept);

// Single rows, for use inside another kernel's task.
void normalize_in_place(const KernelTable& kernels, std::span<float> x, const RmsNorm& norm);
void encode_row(const KernelTable& kernels, std::span<const float> x, const Activations& out,
                int row);
// The same for several rows, which is quicker if they are short.
void encode_rows(const KernelTable& kernels, const HostTensor& x, const Activations& out);

}  // namespace tandem
