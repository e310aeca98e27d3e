#pragma once

#include <map>
#include <utility>

#include "backends/cuda/launch.h"

namespace tandem::cuda {

// The entry point of each kernel, by its kind and variant.
using Catalog = std::map<std::pair<KernelKind, int>, const void*>;

// One for each file of kernels.
void add_attention_kernels(Catalog& catalog);
void add_cache_kernels(Catalog& catalog);
void add_delta_kernels(Catalog& catalog);
void add_expert_kernels(Catalog& catalog);
void add_gate_kernels(Catalog& catalog);
void add_index_kernels(Catalog& catalog);
void add_linear_kernels(Catalog& catalog);
void add_logit_kernels(Catalog& catalog);
void add_row_kernels(Catalog& catalog);

inline Catalog all_kernels() {
  Catalog catalog;
  for (const auto add : {add_attention_kernels, add_cache_kernels, add_delta_kernels,
                         add_expert_kernels, add_gate_kernels, add_index_kernels,
                         add_linear_kernels, add_logit_kernels, add_row_kernels}) {
    add(catalog);
  }
  return catalog;
}

}  // namespace tandem::cuda
