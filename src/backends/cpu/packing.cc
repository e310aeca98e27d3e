#include "backends/cpu/packing.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <vector>

#include "base/check.h"
#include "base/error.h"
#include "ops/encoded_tensor.h"
#include "ops/importance.h"
#include "ops/kernel_table.h"
#include "ops/rounding.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

// One output's weights. Without a `linear`, it is padding.
struct SourceRow {
  const StoredLinear* linear = nullptr;
  int row = 0;
};

using PanelRows = std::array<SourceRow, kPanel>;

// These three stop at a tensor with a value that is not finite, and return it.

const StoredTensor* copy_levels(const PanelRows& rows, int groups, WeightFormat format,
                                std::byte* out) {
  std::array<QuantizedGroup, 4 * kSuperGroups> piece;
  for (int first = 0; first < groups; first += std::ssize(piece)) {
    const auto run = std::span(piece).first(std::min<int>(piece.size(), groups - first));
    for (int column = 0; column < kPanel; ++column) {
      const auto [linear, row] = rows[column];
      if (linear == nullptr) continue;
      linear->weight.encoded->read_groups(linear->weight.first_row + row, first, run);
      if (!pack_groups(format, run, {kPanel, column, first}, out)) return &linear->weight;
    }
  }
  return nullptr;
}

const StoredTensor* round_floats(const KernelTable& kernels, const PanelRows& rows, int inputs,
                                 WeightFormat format, std::byte* out) {
  constexpr int kPiece = 33 * kGroup;  // an odd count spreads the rows over the cache sets
  alignas(kCacheLine) float pieces[kPanel][kPiece];
  for (int first = 0; first < inputs; first += kPiece) {
    const int count = std::min(kPiece, inputs - first);
    for (int column = 0; column < kPanel; ++column) {
      const auto [linear, row] = rows[column];
      const std::span<float> values(pieces[column], linear != nullptr ? count : 0);
      std::fill(pieces[column] + values.size(), pieces[column] + round_up(count, kGroup), 0.0F);
      if (linear == nullptr) continue;
      read_floats(linear->weight, row, first, values);
      if (!all_finite(values)) return &linear->weight;
    }
    for (int at = 0; at < count; at += kGroup, out += panel_bytes(format, 1)) {
      kernels.pack[static_cast<int>(format)](&pieces[0][at], kPiece, out);
    }
  }
  return nullptr;
}

const StoredTensor* round_to_superblocks(const PanelRows& rows, int groups, WeightFormat format,
                                         std::span<const float> importance, std::byte* out) {
  const LevelLayout layout = level_layout(format);
  std::array<TensorRow, kPanel> sources;
  for (int column = 0; const auto& [linear, row] : rows)
    sources[column++] = {linear != nullptr ? &linear->weight : nullptr, row};
  std::array<F32Weights, kSuperGroups> blocks;
  std::array<PanelGroup, kSuperGroups> rounded;
  for (int first = 0; first < groups; first += kSuperGroups) {
    const int count = std::min(kSuperGroups, groups - first);
    const int input = first * kGroup;
    if (const auto* broken = read_superblock(sources, input, std::span(blocks).first(count)))
      return broken;
    round_superblock(layout, blocks, importance.subspan(importance.empty() ? 0 : input),
                     std::span(rounded).first(count));
    pack_panel_groups(format, std::span(rounded).first(count), first, out);
  }
  return nullptr;
}

// `source_of` gives the SourceRow of each of the padded outputs.
template <typename SourceOf>
Matrix pack(Cpu& cpu, Arena& arena, Matrix matrix, bool biased, bool keeps_levels,
            std::span<const float> importance, const SourceOf& source_of) {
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
    const WeightFormat format = matrix.format_of(panel);
    std::byte* out = panel_of(matrix, panel);
    const bool has_levels = keeps_levels && std::ranges::all_of(rows, [](const SourceRow& source) {
                              return source.linear == nullptr || own_format(source.linear->weight);
                            });
    const StoredTensor* found =
        has_levels           ? copy_levels(rows, matrix.groups(), format, out)
        : is_rounded(format) ? round_floats(cpu.kernels(), rows, matrix.inputs, format, out)
                             : round_to_superblocks(rows, matrix.groups(), format, importance, out);
    if (found != nullptr) broken = found;
  };
  // In stretches, so that a large matrix is never resident twice.
  constexpr int kStretchValues = 1 << 24;
  const int stretch = std::max(cpu.threads(), kStretchValues / kPanel / matrix.inputs);
  for (int first = 0; first < matrix.panels(); first += stretch) {
    const StoredLinear* source = source_of(first * kPanel).linear;
    if (first > 0 && source != nullptr) release(source->weight);
    cpu.pool().for_each(std::min(stretch, matrix.panels() - first),
                        [&](int task, int /*thread*/) { pack_one(first + task); });
  }
  if (broken != nullptr) refuse_not_finite(*broken);
  if (biased) matrix.bias = address_of<const float>(bias.data());
  return matrix;
}

SourceRow find_source(const StoredMatrix& stored, int output) {
  const std::span<const StoredLinear> parts = stored.parts;
  if (stored.layout == StoredMatrix::kChosenRows) {
    if (output >= std::ssize(stored.chosen_rows)) return {};
    return {&parts.front(), stored.chosen_rows[output]};
  }
  if (stored.layout == StoredMatrix::kGated) {
    const int panel = output / kPanel;
    const int row = panel / 2 * kPanel + output % kPanel;
    return row < parts.front().weight.rows ? SourceRow{&parts[panel % 2], row} : SourceRow{};
  }
  output -= stored.blank_outputs;
  if (output < 0) return {};
  for (const StoredLinear& part : parts) {
    if (output < part.weight.rows) return {&part, output};
    output -= part.weight.rows;
  }
  return {};
}

Matrix pack_transposed(Cpu& cpu, Arena& arena, const StoredTensor& tensor, WeightFormat format) {
  std::vector<float> values(static_cast<std::size_t>(tensor.rows) * tensor.columns);
  read_transposed(tensor, values);
  release(tensor);
  const StoredLinear turned{stored_floats(values, tensor.columns, tensor.rows)};
  return pack_matrix(cpu, arena, {{&turned, 1}}, format);
}

// place(node's index, first byte, bytes) gives the memory of a share.
Matrix share_panels(Cpu& cpu, Arena& arena, Matrix shape, int strip, const auto& place) {
  const ThreadPlacement& placement = cpu.pool().placement();
  const auto boundary = [&](int thread) {
    return divide_up(shape.panels() / strip * thread, cpu.threads()) * strip;
  };
  const std::span<PanelShare> shares = arena.allocate<PanelShare>(placement.nodes().size());
  for (int index = 0; const NodeThreads& node : placement.nodes()) {
    const int first = boundary(node.first);
    const int end = boundary(node.end);
    const std::size_t at = shape.bytes_before(first);
    shares[index] = {first, end, place(index, at, shape.bytes_before(end) - at)};
    ++index;
  }
  shape.packed = address_of(std::as_bytes(shares).data());
  return shape;
}

}  // namespace

bool is_biased(const StoredMatrix& stored) {
  return stored.layout != StoredMatrix::kTransposed &&
         std::ranges::any_of(stored.parts,
                             [](const StoredLinear& part) { return part.bias.has_value(); });
}

Matrix allocate_matrix(Cpu& cpu, Arena& arena, Matrix shape, int strip) {
  return share_panels(cpu, arena, shape, strip, [&](int node, std::size_t, std::size_t bytes) {
    return arena.allocate_on(cpu.pool().placement(), node, bytes);
  });
}

Matrix point_to_matrix(Cpu& cpu, Arena& arena, Matrix shape, int strip, const std::byte* panels) {
  return share_panels(cpu, arena, shape, strip, [&](int, std::size_t at, std::size_t) {
    return const_cast<std::byte*>(panels + at);
  });
}

Matrix pack_matrix(Cpu& cpu, Arena& arena, const StoredMatrix& stored, WeightFormat format) {
  if (stored.layout == StoredMatrix::kTransposed) {
    TANDEM_ASSERT(stored.chosen_panels.empty());
    return pack_transposed(cpu, arena, stored.parts.front().weight, format);
  }
  const std::vector<float> importance =
      format == WeightFormat::kMixed ? guess_importance(cpu, stored.hints) : std::vector<float>();
  TANDEM_ASSERT(importance.empty() ||
                std::ssize(importance) >= stored.parts.front().weight.columns);
  const Matrix matrix =
      pack(cpu, arena, allocate_matrix(cpu, arena, stored.shape(format), strip_of(stored)),
           is_biased(stored), stored.keeps_levels(format), importance,
           [&](int output) { return find_source(stored, stored.source_output(output)); });
  for (const StoredLinear& part : stored.parts) release(part.weight);
  return matrix;
}

}  // namespace tandem
