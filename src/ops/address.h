#pragma once

#include <cstddef>
#include <cstdint>

namespace tandem {

// A place in a back end's memory, which may be a GPU's. Only that back end can read or write there.
template <typename T>
struct Address {
  std::uintptr_t value = 0;

  Address operator+(std::size_t count) const { return {value + count * sizeof(T)}; }
  bool operator==(const Address&) const = default;
};

}  // namespace tandem
