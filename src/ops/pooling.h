#pragma once

namespace tandem {

// How a text's rows become one.
enum class Pooling {
  kFirst,
  kLast,
  kMax,
  kMean,
  kSumOverRoot,   // of the number of rows
  kWeightedMean,  // a row weighs its position in the text, counted from 1
};

// A text's rows in a tensor. The first `skipped` are left out, and at least one remains.
struct PooledRows {
  int first = 0;
  int count = 0;
  int skipped = 0;
};

}  // namespace tandem
