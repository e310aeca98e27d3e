#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>

#include "base/error.h"

namespace tandem {

// From the system's generator: for seeds and ids.
inline std::uint64_t system_entropy() {
  std::uint64_t bits = 0;
  if (::getentropy(&bits, sizeof bits) != 0) fail("the system gives no random numbers");
  return bits;
}

// 128 bits, in hexadecimal.
inline std::string random_id() {
  return fmt::format("{:016x}{:016x}", system_entropy(), system_entropy());
}

}  // namespace tandem
