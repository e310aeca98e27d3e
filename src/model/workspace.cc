#include "model/workspace.h"

namespace tandem {

Tensor Workspace::tensor(const std::string& use, int columns) {
  const auto [entry, added] = tensors_.try_emplace({use, columns});
  if (added) entry->second = backend_.tensor(max_rows_, columns);
  return entry->second;
}

Activations Workspace::activations(const std::string& use, int columns, WeightFormat weights,
                                   int per_row) {
  const ActivationFormat format = activations_for(weights);
  const auto [entry, added] = activations_.try_emplace({use, columns, format, per_row});
  if (added) entry->second = backend_.activations(max_rows_ * per_row, columns, format);
  return entry->second;
}

}  // namespace tandem
