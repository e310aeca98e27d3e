#include "checkpoint/quantized/quantized_tensors.h"

#include <list>

namespace tandem {
namespace {

// Tandem quantizes activations by itself as they come, and keeps the KV cache in floats.
constexpr std::string_view kActivationFactors[] = {
    ".input_scale",  ".input_zero_point",  ".input_global_scale",
    ".output_scale", ".output_zero_point", ".activation_scale",
    ".q_scale",      ".k_scale",           ".v_scale",
    ".kv_scale",     ".k_zero_point",      ".v_zero_point"};

class QuantizedTensors final : public TensorSource {
 public:
  QuantizedTensors(const std::filesystem::path& folder, QuantMethod method)
      : stored_(folder, method.f8_block), reader_(std::move(method.reader)) {
    stored_.skip_endings(kActivationFactors);
  }

  bool contains(const std::string& name) const override {
    return stored_.contains(name) || is_quantized(name);
  }
  bool contains_prefix(const std::string& prefix) const override {
    return stored_.contains_prefix(prefix);
  }
  std::vector<Shape> shapes() const override { return stored_.shapes(); }
  Shape shape_of(const std::string& name) const override { return stored_.shape_of(name); }

  StoredTensor take(const std::string& name, const Shape& shape) override {
    if (shape.size() != 2 || !is_quantized(name)) return stored_.take(name, shape);
    return read({stored_, name, static_cast<int>(shape[0]), static_cast<int>(shape[1])});
  }

  std::vector<StoredTensor> take_stacked(const std::string& name, int count, int rows,
                                         int columns) override {
    if (!is_quantized(name)) return stored_.take_stacked(name, count, rows, columns);
    std::vector<StoredTensor> stack;
    stack.reserve(count);
    for (int index = 0; index < count; ++index) {
      stack.push_back(read({stored_, name, rows, columns, count, index}));
    }
    return stack;
  }

  std::vector<std::int64_t> take_integers(const std::string& name, std::int64_t count) override {
    return stored_.take_integers(name, count);
  }
  void skip(std::string_view part) override { stored_.skip(part); }
  void keep_only(const TensorFilter& wanted) override { stored_.keep_only(wanted); }
  std::optional<std::string> describe_unused() const override { return stored_.describe_unused(); }
  void require_all_used() const override { stored_.require_all_used(); }

 private:
  struct Taken {
    std::string name;
    std::unique_ptr<EncodedTensor> matrix;
  };

  bool is_quantized(const std::string& name) const {
    return reader_ && reader_->holds(stored_, name);
  }

  StoredTensor read(const MatrixRequest& request) {
    const Taken& taken = taken_.emplace_back(Taken{request.name, reader_->read(request)});
    return {.rows = request.rows,
            .columns = request.columns,
            .name = taken.name,
            .encoded = taken.matrix.get()};
  }

  Safetensors stored_;
  std::unique_ptr<MatrixReader> reader_;
  std::list<Taken> taken_;
};

}  // namespace

std::unique_ptr<TensorSource> open_quantized(const std::filesystem::path& folder,
                                             QuantMethod method) {
  return std::make_unique<QuantizedTensors>(folder, std::move(method));
}

}  // namespace tandem
