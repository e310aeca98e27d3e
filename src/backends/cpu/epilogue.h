#pragma once

namespace tandem {

// Work on a product's outputs, which the thread that completes a piece of them does at once.
class CpuEpilogue {
 public:
  virtual ~CpuEpilogue() = default;

  // Pieces are cut at multiples of this many columns.
  virtual int grain() const = 0;
  virtual void run(int first_row, int end_row, int first_column, int end_column) const = 0;
};

}  // namespace tandem
