#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backends/cpu/cpu.h"
#include "model/profile.h"
#include "model/read_spec.h"
#include "model/transformer.h"

namespace tandem {

inline ModelSpec spec_in(const std::filesystem::path& folder, const SpecOptions& options = {}) {
  return read_model_spec(Checkpoint(folder), options);
}

using Logprobs = std::vector<std::vector<double>>;

// Each position's logprobs, from one step that holds all of `tokens`, under the last adapter if
// any.
inline Logprobs all_logprobs(Cpu& cpu, const std::filesystem::path& folder, Precision precision,
                             const std::vector<TokenId>& tokens, const SpecOptions& options = {}) {
  const int rows = static_cast<int>(tokens.size());
  std::vector<PageId> pages(divide_up(rows, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  const std::unique_ptr<Backend> backend = cpu.open();
  Transformer model(*backend, Checkpoint(folder), spec_in(folder, options),
                    {Formats::of(precision), rows, {{static_cast<int>(pages.size())}}, 1});
  Step step{.sequences = {{0, {pages}, static_cast<int>(options.adapters.size()), 0}}};
  for (int position = 0; position < rows; ++position) {
    step.rows.push_back({tokens[position], position, 0, true});
  }
  model.forward(step);

  Logprobs result;
  for (int row = 0; row < rows; ++row) {
    const std::span<const float> logits = model.logits(row, 1).row(0);
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    for (double& value : result.emplace_back(logits.begin(), logits.end()))
      value -= std::log(total);
  }
  return result;
}

inline Logprobs all_logprobs(const std::filesystem::path& folder, Precision precision,
                             const std::vector<TokenId>& tokens, const SpecOptions& options = {}) {
  Cpu cpu(supported_isas().back(), 2);
  return all_logprobs(cpu, folder, precision, tokens, options);
}

}  // namespace tandem
