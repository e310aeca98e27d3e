#pragma once

// How the entries of ModelSpec::layers, between which states can be read, map to the checkpoint's
// layers, as transformers counts them.

#include <fmt/core.h>

#include <numeric>
#include <vector>

#include "model/spec.h"

namespace tandem {

// Of each entry, and then the number of all.
inline std::vector<int> first_checkpoint_layers(const ModelSpec& spec) {
  std::vector<int> firsts(spec.layers.size() + 1);
  std::iota(firsts.begin(), firsts.end(), 0);
  return firsts;
}

// The head then reads what leaves the last of these entries.
inline void keep_first_entries(ModelSpec& spec, int entries) {
  const std::vector<int> firsts = first_checkpoint_layers(spec);
  for (int layer = firsts[entries]; layer < firsts.back(); ++layer)
    spec.idle_tensors.push_back(fmt::format("layers.{}.", layer));
  spec.layers.resize(entries);
}

}  // namespace tandem
