#include "model/workspace.h"

namespace tandem {

Tensor Workspace::tensor(const std::string& use, int columns) {
  const auto [entry, added] = tensors_.try_emplace({use, columns});
  if (added) entry->second = Tensor::allocate(arena_, max_rows_, columns);
  return entry->second;
}

Operand Workspace::operand(const std::string& use, int columns, Precision precision) {
  const auto [entry, added] = operands_.try_emplace({use, columns, precision});
  if (added) entry->second = Operand::allocate(arena_, max_rows_, columns, precision);
  return entry->second;
}

}  // namespace tandem
