#pragma once

#include <vector>

#include "ops/rounding.h"
#include "quantize/input_moments.h"

namespace tandem {

// Rounds a row's weights one after another, and lets those that remain make up for each error as
// far as their inputs are correlated. This is GPTQ (Frantar et al., 2022), in the form of LDLQ
// (Chee et al., 2023): with X^T X = U^T U, the outputs' squared error is |U e|^2, whose j-th term
// depends only on the errors from j on.
class ErrorFeedback {
 public:
  // The moments must have pairs.
  ErrorFeedback(Host& host, const InputMoments& moments);

  // How much each input's own rounding error still counts.
  std::span<const float> importance() const { return importance_; }
  // Chooses the levels of one panel anew, on the grids that `groups` has.
  void round(const KernelTable& kernels, const LevelLayout& layout,
             std::span<const F32Weights> weights, std::span<PanelGroup> groups) const;

 private:
  int size() const { return static_cast<int>(order_.size()); }
  void factor(Host& host, std::span<F32Weights> panels);

  std::vector<int> order_;  // of the inputs; the strongest is last, and is rounded first
  std::vector<float> importance_;
  // For each block of kGroup rows of U, those from the block's diagonal on, each divided by its
  // own.
  std::vector<std::vector<float>> shares_;
};

}  // namespace tandem
