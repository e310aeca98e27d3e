#pragma once

#include <unistd.h>

#include <cstdint>

#include "base/error.h"

namespace tandem {

// From the system's generator: for seeds and ids.
inline std::uint64_t system_entropy() {
  std::uint64_t bits = 0;
  if (::getentropy(&bits, sizeof bits) != 0) fail("the system gives no random numbers");
  return bits;
}

}  // namespace tandem
