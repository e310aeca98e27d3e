// Inner loops run across a panel's columns, so that they vectorize without reordering a sum.

#include "ops/rounding.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "ops/scalar/quantize.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

// The inputs that share a scale, in each column.
using PartValues = std::span<const float[kPanel]>;

// value * scale + offset
struct Grids {
  Columns scales;
  Columns offsets;
};

struct ValueRange {
  explicit ValueRange(const LevelLayout& layout)
      : lowest(layout.has_offsets() ? 0 : -static_cast<float>(1 << (layout.bits - 1))),
        highest(lowest + static_cast<float>((1 << layout.bits) - 1)) {}

  float lowest;
  float highest;
};

// Tries grids on a part, and keeps each column's best.
class GridSearch {
 public:
  GridSearch(const LevelLayout& layout, PartValues values, std::span<const float> importance)
      : range_(layout), has_offsets_(layout.has_offsets()), values_(values) {
    const float unit = importance.empty() ? 0 : inverse_of(std::ranges::max(importance));
    for (std::size_t i = 0; i < values.size(); ++i) {
      // No input counts for so little that a sum would lose it.
      const float weight = importance.empty() ? 1 : importance[i] * unit + 1e-4F;
      weights_[i] = weight;
      weight_sum_ += weight;
      for (int c = 0; c < kPanel; ++c) {
        const float value = values[i][c];
        value_sums_.of[c] += weight * value;
        least.of[c] = value < least.of[c] ? value : least.of[c];
        most.of[c] = value > most.of[c] ? value : most.of[c];
      }
    }
    std::ranges::fill(best_gains_.of, -1.0F);
  }

  // Takes the levels that `grids` give, and fits a grid to them by weighted least squares.
  void consider(const Grids& grids) {
    Columns inverses;
    for (int c = 0; c < kPanel; ++c) inverses.of[c] = inverse_of(grids.scales.of[c]);
    Columns sums;
    Columns squares;
    Columns products;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      for (int c = 0; c < kPanel; ++c) {
        const float value = values_[i][c];
        const float level = nearest_level((value - grids.offsets.of[c]) * inverses.of[c],
                                          range_.lowest, range_.highest);
        const float weighted = weights_[i] * level;
        sums.of[c] += weighted;
        squares.of[c] += weighted * level;
        products.of[c] += weighted * value;
      }
    }
    for (int c = 0; c < kPanel; ++c) {
      const float mean = has_offsets_ ? sums.of[c] / weight_sum_ : 0;
      const float spread = squares.of[c] - mean * sums.of[c];
      const float covariance = products.of[c] - mean * value_sums_.of[c];
      // Levels that are all alike leave the scale open.
      const float scale = spread > 1e-5F * squares.of[c] ? covariance / spread : grids.scales.of[c];
      const float gain = scale * covariance;
      const float offset = has_offsets_ ? value_sums_.of[c] / weight_sum_ - scale * mean : 0;
      const bool better = gain > best_gains_.of[c];
      best.scales.of[c] = better ? scale : best.scales.of[c];
      best.offsets.of[c] = better ? offset : best.offsets.of[c];
      best_gains_.of[c] = better ? gain : best_gains_.of[c];
    }
  }

  Columns least;  // with zero
  Columns most;
  Grids best;

 private:
  ValueRange range_;
  bool has_offsets_;
  PartValues values_;
  std::array<float, kGroup> weights_{};
  float weight_sum_ = 0;
  Columns value_sums_;
  Columns best_gains_;
};

Grids fit_grids(const LevelLayout& layout, PartValues values, std::span<const float> importance) {
  // How many steps the least and the largest value lie beyond the grid's ends.
  constexpr std::pair<float, float> kOverhangs[] = {
      {0, 0},         {0.35F, 0},       {0, 0.35F},      {-0.35F, 0},    {0, -0.35F},
      {0.35F, 0.35F}, {-0.35F, -0.35F}, {0.35F, -0.35F}, {-0.35F, 0.35F}};
  constexpr float kExtremeOverhangs[] = {0, 0.35F, -0.35F, -0.7F, -1.05F, -1.4F, -1.75F};
  const ValueRange range(layout);
  GridSearch search(layout, values, importance);
  Grids tried;
  if (layout.has_offsets()) {
    for (const auto& [below, above] : kOverhangs) {
      for (int c = 0; c < kPanel; ++c) {
        tried.scales.of[c] =
            (search.most.of[c] - search.least.of[c]) / (range.highest + below + above);
        tried.offsets.of[c] = search.least.of[c] + below * tried.scales.of[c];
      }
      search.consider(tried);
    }
  } else {
    for (const float overhang : kExtremeOverhangs) {
      for (int c = 0; c < kPanel; ++c) {
        const float least = search.least.of[c];
        const float extreme = -least > search.most.of[c] ? least : search.most.of[c];
        tried.scales.of[c] = extreme / (range.lowest - overhang);
      }
      search.consider(tried);
    }
  }
  search.consider(Grids(search.best));
  return search.best;
}

// The least f16 under which a byte holds `largest`.
float common_factor(float largest) {
  const std::uint16_t nearest = to_f16(largest / 127);
  return from_f16(nearest + (from_f16(nearest) * 127 < largest && nearest < 0x7bff ? 1 : 0));
}

void choose_levels(const LevelLayout& layout, PartValues values, int part, PanelGroup& out) {
  const ValueRange range(layout);
  Columns inverses;
  Columns offsets;
  for (int c = 0; c < kPanel; ++c) {
    inverses.of[c] = inverse_of(out[c].scale(part));
    offsets.of[c] = out[c].offset(layout, part);
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    int levels[kPanel];
    for (int c = 0; c < kPanel; ++c) {
      const float level = (values[i][c] - offsets.of[c]) * inverses.of[c];
      levels[c] =
          static_cast<int>(nearest_level(level, range.lowest, range.highest) - range.lowest);
    }
    for (int c = 0; c < kPanel; ++c) out[c].levels[part * values.size() + i] = levels[c];
  }
}

}  // namespace

void round_superblock(const LevelLayout& layout, std::span<const F32Weights> blocks,
                      std::span<const float> importance, std::span<PanelGroup> out) {
  TANDEM_ASSERT(layout.scale == Factor::kByte && !layout.has_table());
  const int size = kGroup / layout.parts;
  const int parts = static_cast<int>(out.size()) * layout.parts;
  const auto values_of = [&](int index) {
    return PartValues(blocks[index / layout.parts].values)
        .subspan(index % layout.parts * size, size);
  };
  std::array<Grids, 2 * kSuperGroups> grids;
  Grids commons;
  for (int index = 0; index < parts; ++index) {
    grids[index] =
        fit_grids(layout, values_of(index),
                  importance.empty() ? importance : importance.subspan(index * size, size));
    for (int c = 0; c < kPanel; ++c) {
      commons.scales.of[c] = std::max(commons.scales.of[c], std::abs(grids[index].scales.of[c]));
      commons.offsets.of[c] = std::max(commons.offsets.of[c], std::abs(grids[index].offsets.of[c]));
    }
  }
  for (int c = 0; c < kPanel; ++c) {
    commons.scales.of[c] = common_factor(commons.scales.of[c]);
    commons.offsets.of[c] = common_factor(commons.offsets.of[c]);
  }
  const auto byte_of = [](float x, float common) {
    return nearest_level(x * inverse_of(common), -127, 127);
  };
  for (int index = 0; index < parts; ++index) {
    PanelGroup& group = out[index / layout.parts];
    const int part = index % layout.parts;
    for (int c = 0; c < kPanel; ++c) {
      group[c].common_scale = commons.scales.of[c];
      group[c].common_offset = commons.offsets.of[c];
      group[c].scales[part] = byte_of(grids[index].scales.of[c], commons.scales.of[c]);
      group[c].offsets[part] = byte_of(grids[index].offsets.of[c], commons.offsets.of[c]);
    }
    choose_levels(layout, values_of(index), part, group);
  }
}

const StoredTensor* read_superblock(std::span<const TensorRow, kPanel> rows, int first,
                                    std::span<F32Weights> out) {
  constexpr int kStride = (kSuperGroups + 1) * kGroup;  // spreads the rows over the cache sets
  alignas(kCacheLine) float pieces[kPanel][kStride];
  const int width = static_cast<int>(out.size()) * kGroup;
  for (int column = 0; column < kPanel; ++column) {
    const auto [tensor, row] = rows[column];
    const std::span<float> values(pieces[column],
                                  tensor != nullptr ? std::min(width, tensor->columns - first) : 0);
    std::fill(pieces[column] + values.size(), pieces[column] + width, 0.0F);
    if (tensor == nullptr) continue;
    read_floats(*tensor, row, first, values);
    if (!all_finite(values)) return tensor;
  }
  for (std::size_t group = 0; group < out.size(); ++group)
    read_block(&pieces[0][group * kGroup], kStride, out[group]);
  return nullptr;
}

}  // namespace tandem
