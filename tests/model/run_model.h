#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "model/transformer.h"

namespace tandem {

// Each position's logprobs, from one step that holds all of `tokens`.
inline std::vector<std::vector<double>> all_logprobs(const std::filesystem::path& folder,
                                                     Precision precision,
                                                     const std::vector<TokenId>& tokens) {
  const int rows = static_cast<int>(tokens.size());
  std::vector<PageId> pages(divide_up(rows, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  Cpu cpu(supported_isas().back(), 2);
  Transformer model(cpu, folder, read_model_spec(folder),
                    {precision, rows, static_cast<int>(pages.size())});
  Step step{.sequences = {{0, pages}}};
  for (int position = 0; position < rows; ++position) {
    step.rows.push_back({tokens[position], position, 0, true});
  }
  model.forward(step);

  std::vector<std::vector<double>> result;
  for (int row = 0; row < rows; ++row) {
    const std::span<const float> logits = model.logits(row, 1).row(0);
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    for (double& value : result.emplace_back(logits.begin(), logits.end()))
      value -= std::log(total);
  }
  return result;
}

}  // namespace tandem
