#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <typeindex>

#include "base/arena.h"
#include "kernels/cpu.h"
#include "kernels/tensor.h"

namespace tandem {

// The memory that layers work in. They ask for it as they load, and run one at a time, so all that
// ask for the same thing share it. It has room for a step's most rows.
class Workspace {
 public:
  Workspace(Cpu& cpu, int max_rows) : cpu_(cpu), max_rows_(max_rows) {}

  Cpu& cpu() const { return cpu_; }
  Arena& arena() { return arena_; }
  int max_rows() const { return max_rows_; }

  Tensor tensor(const std::string& use, int columns);
  Operand operand(const std::string& use, int columns, Precision precision);

  // The one T(cpu, arena, shapes..., max_rows), whose shapes are the same in every layer.
  template <typename T>
  T& kernel(const auto&... shapes) {
    std::shared_ptr<void>& held = kernels_[typeid(T)];
    if (!held) held = std::make_shared<T>(cpu_, arena_, shapes..., max_rows_);
    return *static_cast<T*>(held.get());
  }

 private:
  Cpu& cpu_;
  int max_rows_;
  Arena arena_;
  std::map<std::tuple<std::string, int>, Tensor> tensors_;
  std::map<std::tuple<std::string, int, Precision>, Operand> operands_;
  std::map<std::type_index, std::shared_ptr<void>> kernels_;
};

}  // namespace tandem
