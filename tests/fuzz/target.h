#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/error.h"

namespace tandem {

// Each target defines it. Bad input may throw an Error; anything else is a finding.
void fuzz(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace tandem

// NOLINTNEXTLINE(misc-definitions-in-headers): each program has one file that includes this
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    tandem::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const tandem::Error& error) {
    tandem::require(*error.what() != 0);
  }
  return 0;
}
