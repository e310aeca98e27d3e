#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/stored_tensor.h"
#include "checkpoint/tensor_filter.h"

namespace tandem {

// Tensors by their Hugging Face names, whatever holds them. It remembers which were taken, so that
// none is left out unnoticed.
class TensorSource {
 public:
  using Shape = std::vector<std::int64_t>;

  virtual ~TensorSource() = default;

  virtual bool contains(const std::string& name) const = 0;
  virtual bool contains_prefix(const std::string& prefix) const = 0;
  virtual std::vector<Shape> shapes() const = 0;
  // Empty if there is no such tensor.
  virtual Shape shape_of(const std::string& name) const = 0;
  // Throws unless the tensor is there, with this shape and a float type. Valid while this lives.
  virtual StoredTensor take(const std::string& name, const Shape& shape) = 0;
  // The same, for `count` matrices in one tensor.
  virtual std::vector<StoredTensor> take_stacked(const std::string& name, int count, int rows,
                                                 int columns) = 0;
  virtual std::vector<std::int64_t> take_integers(const std::string& name, std::int64_t count) = 0;
  // Knowingly leaves out every tensor whose name has `part` in it.
  virtual void skip(std::string_view part) = 0;
  // Leaves out the others, and opens the files of these.
  virtual void keep_only(const TensorFilter& wanted) = 0;
  // The tensors that were neither taken nor skipped: the first few by name, or nothing.
  virtual std::optional<std::string> describe_unused() const = 0;
  // Throws if there are any.
  virtual void require_all_used() const = 0;

 protected:
  TensorSource() = default;
  TensorSource(TensorSource&&) = default;
  TensorSource& operator=(TensorSource&&) = default;
};

}  // namespace tandem
