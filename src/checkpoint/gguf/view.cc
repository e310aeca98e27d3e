#include "checkpoint/gguf/view.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/check.h"
#include "ops/portable_math.h"

namespace tandem::gguf {
namespace {

class ViewReader final : public EncodedTensor {
 public:
  explicit ViewReader(const View& view) : view_(view), tensor_(*view.tensor), type_(*tensor_.type) {
    // Blocks span the columns that were moved, so those stay as they are, and the inputs move.
    if (!has_levels() || !view.columns.shuffle.moves()) return;
    input_order_.resize(view.columns.size);
    for (int input = 0; input < view.columns.size; ++input)
      input_order_[view.columns.in_file(input)] = input;
  }

  Description describe() const override {
    return {type_.name, 8.0 * type_.block_bytes / type_.block_values, view_.columns.size,
            has_levels() ? type_.format : std::nullopt, input_order_};
  }

  void read_groups(int row, int first_group, std::span<QuantizedGroup> out) const override {
    type_.read_groups(reinterpret_cast<const std::uint8_t*>(bytes_of(row)), first_group, out);
    if (view_.scale == 1) return;
    for (QuantizedGroup& group : out) group.common_scale = view_.scale;
  }

  void read_floats(int row, int first, std::span<float> out) const override {
    if (view_.is_transposed) return read_column(view_.rows.in_file(row), first, out);
    const Shuffle& shuffle = view_.columns.shuffle;
    for (int done = 0, total = static_cast<int>(out.size()); done < total;) {
      const int column = first + done;
      int count = view_.columns.turn > 0 ? 1 : total - done;
      if (shuffle.moves()) {
        count = column < shuffle.first
                    ? 1
                    : std::min<int>(count, shuffle.run - (column - shuffle.first) % shuffle.run);
      }
      type_.read_floats(bytes_of(row), view_.columns.in_file(column), out.subspan(done, count),
                        view_.scale);
      done += count;
    }
    if (view_.change == View::kNone) return;
    for (float& value : out) value = view_.change == View::kAddedOne ? value - 1 : log_of(-value);
  }

  bool fetch_row(int row, std::span<float> out) const override {
    // Only embeddings are fetched, and the converter leaves those alone.
    TANDEM_ASSERT(view_.has_whole_rows() && !view_.columns.shuffle.moves());
    std::array<std::byte, 16 << 10> buffer;
    const std::size_t most_values = buffer.size() / type_.block_bytes * type_.block_values;
    for (const std::byte* from = bytes_of(row); !out.empty();) {
      const std::size_t count = std::min(out.size(), most_values);
      const std::size_t bytes =
          divide_up<std::size_t>(count, type_.block_values) * type_.block_bytes;
      if (!tensor_.file->copy(from, std::span(buffer).first(bytes))) return false;
      type_.read_floats(buffer.data(), 0, out.first(count), view_.scale);
      out = out.subspan(count);
      from += bytes;
    }
    return true;
  }

  void release(int first_row, int rows) const override {
    if (tensor_.file == nullptr) return;
    if (view_.rows.turn > 0 || view_.is_transposed) return;  // others lie between its rows
    tensor_.file->release({tensor_.row(view_.rows.first + first_row), rows * tensor_.row_bytes()});
  }

  std::vector<Origin> origins() const override {
    if (tensor_.file == nullptr) return {};
    // Views of the same rows differ in where they start.
    const std::size_t skipped = view_.columns.first / type_.block_values * type_.block_bytes;
    return {{tensor_.file, tensor_.row(view_.is_transposed ? 0 : view_.rows.first) + skipped}};
  }

 private:
  bool has_levels() const { return type_.format && view_.has_whole_rows(); }

  const std::byte* bytes_of(int row) const {
    TANDEM_ASSERT(tensor_.file != nullptr);
    return tensor_.row(view_.rows.in_file(row));
  }

  // Only small tensors are transposed.
  void read_column(int column, int first, std::span<float> out) const {
    for (float& value : out)
      type_.read_floats(tensor_.row(view_.columns.in_file(first++)), column, {&value, 1});
  }

  // A decay that has underflowed to 0 must come back as a finite logarithm.
  static float log_of(float value) {
    if (value < 0 || !std::isfinite(value)) return NAN;
    return static_cast<float>(portable_log(std::max(value, 0x1p-126F)));
  }

  View view_;
  const Tensor& tensor_;
  const TensorType& type_;
  std::vector<int> input_order_;
};

}  // namespace

std::unique_ptr<EncodedTensor> open_view(const View& view) {
  return std::make_unique<ViewReader>(view);
}

}  // namespace tandem::gguf
