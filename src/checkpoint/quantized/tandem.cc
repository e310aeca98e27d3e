#include "checkpoint/quantized/tandem.h"

#include <algorithm>
#include <array>

#include "checkpoint/quantized/method.h"

namespace tandem {
namespace {

class PackedRows final : public EncodedTensor {
 public:
  PackedRows(const RawTensor& tensor, WeightFormat format, int columns)
      : tensor_(tensor),
        format_(format),
        layout_(level_layout(format)),
        columns_(columns),
        row_bytes_(layout_.bytes(divide_up(columns, kGroup))) {}

  Description describe() const override {
    return {format_name(format_), 8.0 * static_cast<double>(row_bytes_) / columns_, columns_,
            format_};
  }

  void read_groups(int row, int first_group, std::span<QuantizedGroup> out) const override {
    unpack_groups(format_, {1, 0, first_group}, &tensor_.bytes[row * row_bytes_], out);
  }

  // A piece at a time, as if that were a row of its own.
  bool fetch_row(int row, std::span<float> out) const override {
    constexpr int kPieceGroups = 32 * kSuperGroups;
    std::array<std::byte, level_layout(WeightFormat::kInt8).bytes(kPieceGroups)>
        piece;  // the largest
    const std::byte* from = &tensor_.bytes[row * row_bytes_];
    while (!out.empty()) {
      const int count = std::min<int>(kPieceGroups * kGroup, static_cast<int>(out.size()));
      const auto bytes = std::span(piece).first(layout_.bytes(divide_up(count, kGroup)));
      if (!tensor_.file->copy(from, bytes)) return false;
      PackedRows({.bytes = bytes}, format_, count).read_floats(0, 0, out.first(count));
      from += bytes.size();
      out = out.subspan(count);
    }
    return true;
  }

  void release(int first_row, int rows) const override {
    tensor_.file->release(tensor_.bytes.subspan(first_row * row_bytes_, rows * row_bytes_));
  }

  std::vector<Origin> origins() const override { return {{tensor_.file, tensor_.bytes.data()}}; }

 private:
  RawTensor tensor_;
  WeightFormat format_;
  LevelLayout layout_;
  int columns_;
  std::size_t row_bytes_;
};

std::optional<WeightFormat> written_format(const Safetensors& tensors, const std::string& name) {
  for (int index = static_cast<int>(WeightFormat::kInt8); index < kPackedFormats; ++index) {
    const auto format = static_cast<WeightFormat>(index);
    if (tensors.contains(packed_name(name, format))) return format;
  }
  return std::nullopt;
}

class TandemReader final : public MatrixReader {
 public:
  bool holds(const Safetensors& tensors, const std::string& name) const override {
    return written_format(tensors, name).has_value();
  }

  std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const override {
    const WeightFormat format = *written_format(request.tensors, request.name);
    const int row_bytes = level_layout(format).bytes(divide_up(request.columns, kGroup));
    return std::make_unique<PackedRows>(
        request.take(packed_name(request.name, format), {"U8"}, {request.rows, row_bytes}), format,
        request.columns);
  }
};

}  // namespace

std::string packed_name(const std::string& name, WeightFormat format) {
  return (name + "_").append(format_name(format));
}

QuantMethod read_tandem(Config& settings) {
  if (settings.required_integer("tandem_format") > kTandemFormatVersion)
    settings.refuse("tandem_format", "a later Tandem has written it. Upgrade this one");
  return {Quantization{"calibrated-int4", WeightFormat::kMixed}, std::make_unique<TandemReader>()};
}

}  // namespace tandem
