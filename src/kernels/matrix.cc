#include "kernels/matrix.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "kernels/isa/table.h"
#include "kernels/stored_values.h"

namespace tandem {
namespace {

constexpr std::string_view kPrecisionNames[] = {"f32", "bf16", "int8", "int4"};

// One output's weights. Without a `linear`, it is padding.
struct SourceRow {
  const StoredLinear* linear = nullptr;
  int row = 0;
};

using PanelRows = std::array<SourceRow, kPanel>;

// Stops at a tensor with a value that is not finite, which quantizing would hide, and returns it.
const StoredTensor* pack_panel(const KernelTable& kernels, const PanelRows& rows,
                               const Matrix& matrix, std::byte* out) {
  constexpr int kPiece = 33 * kGroup;  // an odd count spreads the rows over the cache sets
  alignas(kCacheLine) float pieces[kPanel][kPiece];
  for (int first = 0; first < matrix.inputs; first += kPiece) {
    const int count = std::min(kPiece, matrix.inputs - first);
    for (int column = 0; column < kPanel; ++column) {
      const auto [linear, row] = rows[column];
      const std::span<float> values(pieces[column], linear != nullptr ? count : 0);
      std::fill(pieces[column] + values.size(), pieces[column] + round_up(count, kGroup), 0.0F);
      if (linear == nullptr) continue;
      read_floats(linear->weight, row, first, values);
      if (!all_finite(values)) return &linear->weight;
    }
    for (int at = 0; at < count; at += kGroup, out += weight_block_bytes(matrix.precision)) {
      kernels.pack[static_cast<int>(matrix.precision)](&pieces[0][at], kPiece, out);
    }
  }
  return nullptr;
}

// `source_of` gives the SourceRow of each of the padded outputs.
template <typename SourceOf>
Matrix pack(Cpu& cpu, Arena& arena, Matrix matrix, bool biased, const SourceOf& source_of) {
  const std::span<float> bias = arena.allocate<float>(biased ? matrix.panels() * kPanel : 0);
  std::atomic<const StoredTensor*> broken = nullptr;
  const auto pack_one = [&](int panel) {
    PanelRows rows;
    for (int column = 0; column < kPanel; ++column) {
      const int output = panel * kPanel + column;
      const auto [linear, row] = rows[column] = source_of(output);
      if (linear != nullptr && linear->bias) {
        read_floats(*linear->bias, 0, row, bias.subspan(output, 1));
        if (!std::isfinite(bias[output])) broken = &*linear->bias;
      }
    }
    if (const auto* found = pack_panel(cpu.kernels(), rows, matrix, matrix.panel(panel)))
      broken = found;
  };
  // In stretches, so that a large matrix is never resident twice.
  constexpr int kStretchValues = 1 << 24;
  const int stretch = std::max(cpu.threads(), kStretchValues / kPanel / matrix.inputs);
  for (int first = 0; first < matrix.panels(); first += stretch) {
    const StoredLinear* source = source_of(first * kPanel).linear;
    if (first > 0 && source != nullptr) source->weight.release();
    cpu.pool().for_each(std::min(stretch, matrix.panels() - first),
                        [&](int task, int /*thread*/) { pack_one(first + task); });
  }
  if (broken != nullptr) refuse_not_finite(*broken);
  matrix.bias = biased ? bias.data() : nullptr;
  return matrix;
}

}  // namespace

std::string_view precision_name(Precision precision) {
  return kPrecisionNames[static_cast<int>(precision)];
}

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == std::end(kPrecisionNames)) fail("{} is no precision", name);
  return static_cast<Precision>(found - kPrecisionNames);
}

Matrix allocate_matrix(Cpu& cpu, Arena& arena, Matrix shape, int strip) {
  const ThreadPlacement& placement = cpu.pool().placement();
  const auto boundary = [&](int thread) {
    return divide_up(shape.panels() / strip * thread, cpu.threads()) * strip;
  };
  const std::span<PanelShare> shares = arena.allocate<PanelShare>(placement.nodes().size());
  for (int index = 0; const NodeThreads& node : placement.nodes()) {
    const int first = boundary(node.first);
    const int end = boundary(node.end);
    shares[index] = {first, end,
                     arena.allocate_on(placement, index, (end - first) * shape.panel_bytes())};
    ++index;
  }
  shape.shares = shares.data();
  return shape;
}

Matrix pack_matrix(Cpu& cpu, Arena& arena, std::span<const StoredLinear> parts, Precision precision,
                   int blank_outputs) {
  Matrix shape{
      .outputs = blank_outputs, .inputs = parts.front().weight.columns, .precision = precision};
  bool biased = false;
  for (const StoredLinear& part : parts) {
    shape.outputs += part.weight.rows;
    biased |= part.bias.has_value();
  }
  const Matrix matrix =
      pack(cpu, arena, allocate_matrix(cpu, arena, shape), biased, [&](int output) {
        output -= blank_outputs;
        if (output < 0) return SourceRow{};
        for (const StoredLinear& part : parts) {
          if (output < part.weight.rows) return SourceRow{&part, output};
          output -= part.weight.rows;
        }
        return SourceRow{};
      });
  for (const StoredLinear& part : parts) part.weight.release();
  return matrix;
}

GatedMatrix pack_gated_matrix(Cpu& cpu, Arena& arena, const StoredLinear& gate,
                              const StoredLinear& up, Precision precision) {
  const Matrix shape{.outputs = 2 * round_up(gate.weight.rows, kPanel),
                     .inputs = gate.weight.columns,
                     .precision = precision};
  const Matrix blank = allocate_matrix(cpu, arena, shape, GatedMatrix::kStrip);
  const Matrix pairs = pack(cpu, arena, blank, gate.bias || up.bias, [&](int output) {
    const int panel = output / kPanel;
    const int row = panel / 2 * kPanel + output % kPanel;
    return row < gate.weight.rows ? SourceRow{panel % 2 == 0 ? &gate : &up, row} : SourceRow{};
  });
  gate.weight.release();
  up.weight.release();
  return {pairs};
}

Matrix pack_matrix_rows(Cpu& cpu, Arena& arena, const StoredTensor& tensor,
                        std::span<const int> rows, Precision precision) {
  const Matrix shape{
      .outputs = static_cast<int>(rows.size()), .inputs = tensor.columns, .precision = precision};
  const StoredLinear linear{tensor};
  const Matrix matrix =
      pack(cpu, arena, allocate_matrix(cpu, arena, shape), false, [&](int output) {
        return output < shape.outputs ? SourceRow{&linear, rows[output]} : SourceRow{};
      });
  tensor.release();
  return matrix;
}

Matrix pack_transposed_matrix(Cpu& cpu, Arena& arena, const StoredTensor& tensor,
                              Precision precision) {
  std::vector<float> values(static_cast<std::size_t>(tensor.rows) * tensor.columns);
  read_transposed(tensor, values);
  tensor.release();
  const StoredLinear turned{{.rows = tensor.columns,
                             .columns = tensor.rows,
                             .data = std::as_bytes(std::span(values)).data()}};
  return pack_matrix(cpu, arena, {&turned, 1}, precision);
}

}  // namespace tandem
