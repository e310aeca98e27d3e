#pragma once

#include <string>

#include "ops/formats.h"

namespace tandem {

// Of a checkpoint whose matrices are levels and scales.
struct Quantization {
  std::string name;    // as its users know it, such as Q4_K_M or AWQ
  WeightFormat usual;  // of most matrices, for a plan that is made without the tensors' headers
};

}  // namespace tandem
