#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/quantized_group.h"

namespace tandem {

class MappedFile;

// A matrix that its file does not hold as plain rows of floats: it is quantized, or in another
// order. A StoredTensor points to one, and may be a run of its rows. Any thread may read it.
class EncodedTensor {
 public:
  struct Description {
    std::string_view type;  // as the file's makers call it
    double bits_per_weight = 0;
    int columns = 0;
    // That holds its values exactly.
    std::optional<WeightFormat> format;
    // Unless empty, read_groups() gives the weights of input input_order[i] at place i.
    std::span<const int> input_order;
    // Tells apart the views of one tensor.
    std::string_view arrangement;
  };

  // Where its numbers start in one of the tensors that it is read from.
  struct Origin {
    const MappedFile* file = nullptr;
    const std::byte* first = nullptr;
  };

  virtual ~EncodedTensor() = default;

  virtual Description describe() const = 0;
  // Only if it has a format. A call starts and ends anywhere in the row.
  virtual void read_groups(int row, int first_group, std::span<QuantizedGroup> out) const = 0;
  // In the model's order of inputs. One without a format has to override this.
  virtual void read_floats(int row, int first, std::span<float> out) const;
  // A whole row, while the model is served. Returns false if its file has been cut short.
  [[nodiscard]] virtual bool fetch_row(int row, std::span<float> out) const = 0;
  // Says that the rows will not be read again soon.
  virtual void release(int first_row, int rows) const = 0;
  // With its name, they tell it from all others. Without any, its packed form is not kept on disk.
  virtual std::vector<Origin> origins() const { return {}; }
};

}  // namespace tandem
