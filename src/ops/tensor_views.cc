#include "ops/tensor_views.h"

#include <algorithm>
#include <string>

#include "base/check.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

// What views of one source have in common.
class SourceView : public EncodedTensor {
 public:
  SourceView(const StoredTensor& source, std::string how)
      : source_(source), arrangement_(std::move(how)) {
    arrangement_ += " from row " + std::to_string(source.first_row);
    if (source.encoded != nullptr)
      arrangement_.append(" of ").append(source.encoded->describe().arrangement);
  }

  Description describe() const override {
    Description about = source_.encoded != nullptr
                            ? source_.encoded->describe()
                            : Description{.bits_per_weight = 8.0 * stored_bytes(source_.type),
                                          .columns = source_.columns};
    about.arrangement = arrangement_;
    return about;
  }
  void release(int /*first_row*/, int /*rows*/) const override { tandem::release(source_); }
  std::vector<Origin> origins() const override {
    if (source_.encoded != nullptr) return source_.encoded->origins();
    std::vector<Origin> all{{source_.file, source_.data}};
    if (source_.scales) all.push_back({source_.scales->file, source_.scales->data});
    return all;
  }

 protected:
  StoredTensor source_;

 private:
  std::string arrangement_;
};

std::string describe_runs(const std::vector<RowRuns>& picked) {
  std::string text = "rows";
  for (const auto& [first, length, period, runs] : picked) {
    for (const int number : {first, length, period, runs}) text += " " + std::to_string(number);
  }
  return text;
}

class PickedRows final : public SourceView {
 public:
  PickedRows(const StoredTensor& source, const std::vector<RowRuns>& picked)
      : SourceView(source, describe_runs(picked)), picked_(picked) {}

  void read_groups(int row, int first_group, std::span<QuantizedGroup> out) const override {
    source_.encoded->read_groups(source_.first_row + source_row(row), first_group, out);
  }
  void read_floats(int row, int first, std::span<float> out) const override {
    tandem::read_floats(source_, source_row(row), first, out);
  }
  bool fetch_row(int row, std::span<float> out) const override {
    return tandem::fetch_row(source_, source_row(row), out);
  }

 private:
  int source_row(int row) const {
    auto runs = picked_.begin();
    for (; row >= runs->rows(); ++runs) row -= runs->rows();
    return runs->first + row / runs->length * runs->period + row % runs->length;
  }

  std::vector<RowRuns> picked_;
};

class Transposed final : public SourceView {
 public:
  explicit Transposed(const StoredTensor& source) : SourceView(source, "transposed") {}

  Description describe() const override {
    const Description about = SourceView::describe();
    return {about.type, about.bits_per_weight, source_.rows, {}, {}, about.arrangement};
  }
  void read_groups(int, int, std::span<QuantizedGroup>) const override { TANDEM_ASSERT(false); }
  void read_floats(int row, int first, std::span<float> out) const override {
    for (float& value : out) tandem::read_floats(source_, first++, row, {&value, 1});
  }
  bool fetch_row(int row, std::span<float> out) const override {
    read_floats(row, 0, out);
    return true;
  }
};

class Joined final : public EncodedTensor {
 public:
  explicit Joined(std::vector<StoredTensor> parts) : parts_(std::move(parts)) {
    ends_.reserve(parts_.size());
    for (const StoredTensor& part : parts_) ends_.push_back(rows() + part.rows);
  }

  int rows() const { return ends_.empty() ? 0 : ends_.back(); }
  Description describe() const override { return {.columns = parts_.front().columns}; }
  void read_groups(int, int, std::span<QuantizedGroup>) const override { TANDEM_ASSERT(false); }
  void read_floats(int row, int first, std::span<float> out) const override {
    const auto [part, own_row] = locate(row);
    tandem::read_floats(*part, own_row, first, out);
  }
  bool fetch_row(int row, std::span<float> out) const override {
    const auto [part, own_row] = locate(row);
    return tandem::fetch_row(*part, own_row, out);
  }
  void release(int /*first_row*/, int /*rows*/) const override {}

 private:
  std::pair<const StoredTensor*, int> locate(int row) const {
    const auto index = std::ranges::upper_bound(ends_, row) - ends_.begin();
    return {&parts_[index], row - (ends_[index] - parts_[index].rows)};
  }

  std::vector<StoredTensor> parts_;
  std::vector<int> ends_;
};

}  // namespace

TensorViews::TensorViews() = default;
TensorViews::TensorViews(TensorViews&&) noexcept = default;
TensorViews::~TensorViews() = default;

StoredTensor TensorViews::rows_of(const StoredTensor& source, const std::vector<RowRuns>& picked) {
  if (picked.size() == 1 && picked.front().runs == 1)
    return source.slice_rows(picked.front().first, picked.front().length);
  int rows = 0;
  for (const RowRuns& runs : picked) rows += runs.rows();
  return keep(source, rows, source.columns, std::make_unique<PickedRows>(source, picked));
}

StoredTensor TensorViews::columns_of(const StoredTensor& source,
                                     const std::vector<RowRuns>& picked) {
  return transposed(rows_of(transposed(source), picked));
}

StoredTensor TensorViews::transposed(const StoredTensor& source) {
  return keep(source, source.columns, source.rows, std::make_unique<Transposed>(source));
}

StoredTensor TensorViews::joined(std::vector<StoredTensor> parts) {
  const StoredTensor first = parts.front();
  auto values = std::make_unique<Joined>(std::move(parts));
  const int rows = values->rows();
  return keep(first, rows, first.columns, std::move(values));
}

StoredTensor TensorViews::keep(const StoredTensor& source, int rows, int columns,
                               std::unique_ptr<EncodedTensor> values) {
  const bool has_values = source.data != nullptr || source.encoded != nullptr;
  return {.type = source.type,
          .rows = rows,
          .columns = columns,
          .name = source.name,
          .encoded = has_values ? views_.emplace_back(std::move(values)).get() : nullptr};
}

}  // namespace tandem
