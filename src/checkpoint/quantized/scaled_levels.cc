#include "checkpoint/quantized/scaled_levels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "ops/scalar/float_bits.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

class ScaledTensor final : public EncodedTensor {
 public:
  ScaledTensor(ScaledLevels parts, const MatrixRequest& request)
      : parts_(std::move(parts)),
        origins_(request.taken),
        rows_(request.rows),
        columns_(request.columns),
        block_(parts_.scales.block),
        scale_type_(float_type(parts_.scales.tensor.type)) {
    order_inputs();
    format_ = choose_format();
    if (format_) {
      layout_ = level_layout(*format_);
    } else {
      order_.clear();
    }
  }

  Description describe() const override {
    const std::size_t bytes = parts_.levels.tensor.bytes.size() +
                              parts_.scales.tensor.bytes.size() +
                              (parts_.zeros ? parts_.zeros->tensor.bytes.size() : 0);
    return {parts_.type, 8.0 * bytes / rows_ / columns_, columns_, format_, order_};
  }

  void read_groups(int row, int first_group, std::span<QuantizedGroup> out) const override {
    Factors factors;
    for (int first = first_group * kGroup; QuantizedGroup & group : out) {
      const int count = std::min(kGroup, columns_ - first);
      if (order_.empty()) {
        parts_.levels.read_run(row, first, {group.levels, std::size_t{1} * count});
      } else {
        parts_.levels.gather(row, std::span(order_).subspan(first, count), group.levels);
      }
      update(factors, row, order_.empty() ? first : order_[first]);
      std::fill(group.levels + count, group.levels + kGroup, factors.zero);
      group.scales[0] = factors.scale;
      group.scales[1] = group.offsets[0] = group.offsets[1] = 0;
      group.common_scale = group.common_offset = 1;
      if (format_ == WeightFormat::kNvfp4) {
        if (count > kNvfp4Group) group.scales[1] = scale_at(row, factors.group + 1);
        group.common_scale = parts_.factor / 2;
      } else if (format_ == WeightFormat::kMxfp4) {
        group.scales[0] /= 2;
      } else if (layout_.zero_point) {
        group.offsets[0] = static_cast<float>(-factors.zero);
      } else if (const int shift = (1 << (layout_.bits - 1)) - factors.zero; shift != 0) {
        for (std::uint8_t& level : group.levels) level += shift;
      }
      first += kGroup;
    }
  }

  void read_floats(int row, int first, std::span<float> out) const override {
    Factors factors;
    while (!out.empty()) {
      const bool scattered = !parts_.input_groups.empty();
      const int alike = scattered ? 1 : block_.columns - first % block_.columns;
      const std::span<float> run = out.first(std::min<std::size_t>(alike, out.size()));
      update(factors, row, first);
      read_values(row, first, factors.zero, run);
      const float scale = factors.scale * parts_.factor;
      for (float& value : run) value *= scale;
      out = out.subspan(run.size());
      first += static_cast<int>(run.size());
    }
  }

  bool fetch_row(int row, std::span<float> out) const override {
    const auto is_whole = [](const RawTensor& tensor) {
      std::byte last{};
      return tensor.file->copy(&tensor.bytes.back(), {&last, 1});
    };
    if (!is_whole(parts_.levels.tensor) || !is_whole(parts_.scales.tensor) ||
        (parts_.zeros && !is_whole(parts_.zeros->tensor))) {
      return false;
    }
    read_floats(row, 0, out);
    return true;
  }

  void release(int first_row, int rows) const override {
    parts_.levels.release(first_row, rows);
    parts_.scales.tensor.file->release(parts_.scales.tensor.bytes);
    if (parts_.zeros) parts_.zeros->tensor.file->release(parts_.zeros->tensor.bytes);
  }

  std::vector<Origin> origins() const override { return origins_; }

 private:
  // Of one row's group of inputs.
  struct Factors {
    int group = -1;
    float scale = 0;
    int zero = 0;
  };

  void order_inputs() {
    std::vector<int>& groups = parts_.input_groups;
    bool in_order = true;
    for (int input = 0; const int group : groups) in_order &= group == input++ / block_.columns;
    if (in_order) {
      groups = std::vector<int>();
    } else if (!std::ranges::is_sorted(groups)) {
      order_.resize(columns_);
      std::iota(order_.begin(), order_.end(), 0);
      std::ranges::sort(order_, {}, [&](int input) { return std::pair(groups[input], input); });
    }
  }

  // Whether each 32 inputs, in their packed order, have one scale.
  bool groups_align() const {
    if (parts_.input_groups.empty())
      return block_.columns % kGroup == 0 || block_.columns >= columns_;
    if (columns_ % kGroup != 0) return false;
    const auto group_at = [&](int place) {
      return group_of(order_.empty() ? place : order_[place]);
    };
    for (int first = 0; first < columns_; first += kGroup) {
      if (group_at(first) != group_at(first + kGroup - 1)) return false;
    }
    return true;
  }

  std::optional<WeightFormat> choose_format() const {
    if (parts_.values == ScaledLevels::kFp4) {
      if (block_.columns == kNvfp4Group && scale_type_ == StoredType::kF8)
        return WeightFormat::kNvfp4;
      if (groups_align() && !scale_type_ && parts_.factor == 1) return WeightFormat::kMxfp4;
    }
    if (parts_.values != ScaledLevels::kIntegers || !groups_align()) return std::nullopt;
    return format_for_integers(parts_.levels.bits, !parts_.zeros, parts_.scales.tensor.type);
  }

  int group_of(int input) const {
    return parts_.input_groups.empty() ? input / block_.columns : parts_.input_groups[input];
  }

  float scale_at(int row, int group) const {
    const std::size_t band = row / block_.rows;
    const std::size_t index = parts_.scales.transposed
                                  ? std::size_t{1} * group * rows_ + band
                                  : band * divide_up(columns_, block_.columns) + group;
    const std::byte* scales = parts_.scales.tensor.bytes.data();
    if (!scale_type_) {
      const auto exponent = std::to_integer<std::uint32_t>(scales[index]);
      return exponent == 255 ? NAN : float_of(exponent << 23);
    }
    float scale = 0;
    const StoredTensor one{*scale_type_, 1, 1, scales + index * stored_bytes(*scale_type_)};
    tandem::read_floats(one, 0, 0, {&scale, 1});
    return scale;
  }

  void update(Factors& factors, int row, int input) const {
    const int group = group_of(input);
    if (group == factors.group) return;
    factors = {group, scale_at(row, group)};
    if (parts_.zeros) {
      factors.zero = parts_.zeros->at(row / block_.rows, group);
    } else if (parts_.values == ScaledLevels::kIntegers) {
      factors.zero = 1 << (parts_.levels.bits - 1);
    }
  }

  // Before they are scaled.
  void read_values(int row, int first, int zero, std::span<float> out) const {
    if (parts_.values == ScaledLevels::kFp8) {
      const StoredTensor bytes{StoredType::kF8, rows_, columns_, parts_.levels.tensor.bytes.data()};
      return tandem::read_floats(bytes, row, first, out);
    }
    std::array<std::uint8_t, 8 * kGroup> levels;
    for (std::size_t done = 0; done < out.size(); done += levels.size()) {
      const auto run = std::span(levels).first(std::min(levels.size(), out.size() - done));
      parts_.levels.read_run(row, first + static_cast<int>(done), run);
      float* to = &out[done];
      if (parts_.values == ScaledLevels::kFp4) {
        for (const int level : run) *to++ = static_cast<float>(kFp4Values[level]) / 2;
      } else {
        for (const int level : run) *to++ = static_cast<float>(level - zero);
      }
    }
  }

  ScaledLevels parts_;
  std::vector<Origin> origins_;
  int rows_;
  int columns_;
  BlockShape block_;
  std::optional<StoredType> scale_type_;  // nothing for exponents
  std::vector<int> order_;
  std::optional<WeightFormat> format_;
  LevelLayout layout_;
};

}  // namespace

std::optional<WeightFormat> format_for_integers(int bits, bool centred,
                                                std::string_view scale_type) {
  using enum WeightFormat;
  const bool f16 = scale_type == "F16";
  // A difference of two 8-bit integers takes nine bits.
  if ((!f16 && scale_type != "BF16") || (bits == 8 && !centred)) return std::nullopt;
  if (bits > 4) return f16 ? kQ8_0 : kInt8;
  if (centred) return f16 ? kQ4_0 : kInt4;
  return f16 ? kZeroPointF16 : kZeroPointBf16;
}

std::unique_ptr<EncodedTensor> encode(ScaledLevels parts, const MatrixRequest& request) {
  return std::make_unique<ScaledTensor>(std::move(parts), request);
}

ScaleGrid take_scales(const MatrixRequest& request, const std::string& tensor, BlockShape block) {
  const std::initializer_list<std::string_view> types = {"F32",     "F16", "BF16",
                                                         "F8_E4M3", "U8",  "F8_E8M0"};
  const int bands = divide_up(request.rows, block.rows);
  const int groups = divide_up(request.columns, block.columns);
  return {groups == 1 ? request.take_list(tensor, types, bands)
                      : request.take(tensor, types, {bands, groups}),
          block};
}

ScaledLevels take_fp8(const MatrixRequest& request, const std::string& scales, BlockShape block) {
  const RawTensor levels = request.take(request.name, {"F8_E4M3"}, {request.rows, request.columns});
  return {"FP8", ScaledLevels::kFp8, PackedGrid::by_lines(levels, 8, request.rows, true),
          take_scales(request, scales, block)};
}

ScaledLevels take_fp4(const MatrixRequest& request, const std::string& levels, int group) {
  const RawTensor pairs =
      request.take(levels, {"U8"}, {request.rows, divide_up(request.columns, 2)});
  return {group == kNvfp4Group ? "NVFP4" : "MXFP4", ScaledLevels::kFp4,
          PackedGrid::by_lines(pairs, 4, request.rows, true),
          take_scales(request, request.name + "_scale", {1, group})};
}

float take_factor(const MatrixRequest& request, const std::string& tensor) {
  float factor = 0;
  std::memcpy(&factor, request.take_list(tensor, {"F32"}, 1).bytes.data(), sizeof factor);
  if (!std::isnormal(factor) || factor < 0) {
    fail("tensor {} is {}, but must be above 0 and finite. Quantize the model again", tensor,
         factor);
  }
  return factor;
}

}  // namespace tandem
