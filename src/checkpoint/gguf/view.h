#pragma once

#include <memory>

#include "checkpoint/gguf/header.h"
#include "ops/encoded_tensor.h"

namespace tandem::gguf {

// How the converter has reordered rows or columns. From `first` on, the model has them as
// [...][outer][inner][run], and the file as [...][inner][outer][run].
struct Shuffle {
  int outer = 1;
  int inner = 1;
  int run = 1;
  std::int64_t first = 0;

  bool moves() const { return outer > 1 && inner > 1; }
  std::int64_t period() const { return std::int64_t{outer} * inner * run; }
  bool fits(std::int64_t size) const {
    return !moves() || (size >= first && (size - first) % period() == 0);
  }
  int in_file(int index) const {
    if (!moves() || index < first) return index;
    const int within = static_cast<int>((index - first) % period());
    const int piece = within / run;
    return index - within + (piece % inner * outer + piece / inner) * run + within % run;
  }
};

// Some of a tensor's rows or columns, and their order.
struct Axis {
  int first = 0;
  int size = 0;
  Shuffle shuffle;
  // If set, it takes turns with others: it has `turn` of each `round` in the file.
  int turn = 0;
  int round = 0;

  bool is_in_order() const { return turn == 0 && !shuffle.moves(); }
  int in_file(int index) const {
    return first + (turn > 0 ? index / turn * round + index % turn : shuffle.in_file(index));
  }
};

// One of the model's tensors within one of the file's.
struct View {
  // What the converter has done to each value.
  enum Change { kNone, kAddedOne, kNegatedExp };

  const Tensor* tensor = nullptr;
  std::vector<std::int64_t> shape;
  Axis rows;
  Axis columns;
  Change change = kNone;
  float scale = 1;             // of a whole matrix in NVFP4
  bool is_transposed = false;  // `rows` then picks the file's columns, and `columns` its rows
  std::shared_ptr<const Tensor> reshaped;  // owns `tensor`, if that is not as the file lists it

  bool has_whole_rows() const {
    return columns.size == tensor->columns() && change == kNone && !is_transposed;
  }
  // Whether a StoredTensor can point straight at it.
  bool is_plain() const {
    return tensor->type->plain && has_whole_rows() && rows.is_in_order() && columns.is_in_order();
  }
};

// Reads the view in the model's order, with the converter's changes undone.
std::unique_ptr<EncodedTensor> open_view(const View& view);

}  // namespace tandem::gguf
