#pragma once

// What becomes of a product's outputs. A back end does it while they are still in its registers or
// its cache, so that it costs no pass over memory and no barrier.

#include <optional>
#include <span>
#include <variant>

#include "ops/nonlinearity.h"
#include "ops/paged_cache.h"
#include "ops/tensor.h"

namespace tandem {

// out = scale * y, or out += scale * y
struct Store {
  Tensor out;
  bool add = false;
  float scale = 1;
};

// Joins the halves of a gated matrix.
struct Gate {
  Activations out;
  Gating gating;
};

// out = function(y)
struct Activate {
  Nonlinearity function = Nonlinearity::kGelu;
  Activations out;
};

// For rows of queries, keys and values: normalizes the heads if asked to, rotates as much of each
// query and key as there are angles for, and caches the keys and values. The queries stay in `out`.
// If that ends with the queries, nothing is cached. If it ends with the keys, they are also the
// values, before their norm.
struct RotateAndCache {
  Tensor out;
  std::optional<HeadNorms> norms;
  Tensor angles;
  std::span<const RowPlace> places;
  PagedCache cache;
};

using Epilogue = std::variant<Store, Gate, Activate, RotateAndCache>;

}  // namespace tandem
