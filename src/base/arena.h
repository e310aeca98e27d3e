#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "base/thread_placement.h"

namespace tandem {

// Hands out zeroed, cache-line-aligned memory that lives as long as the arena. It is backed by huge
// pages where the system allows, and costs nothing until it is touched.
class Arena {
 public:
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  std::span<T> allocate(std::size_t count) {
    return {reinterpret_cast<T*>(allocate_bytes(count * sizeof(T))), count};
  }
  // From the memory of placement.nodes()[index]. All such calls must name the same placement.
  std::byte* allocate_on(const ThreadPlacement& placement, int index, std::size_t size);

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::byte* address) const;
  };

  std::byte* allocate_bytes(std::size_t size);
  template <typename OnNewRegion>
  std::byte* take(std::span<std::byte>& unused, std::size_t size, const OnNewRegion& prepare);

  std::vector<std::unique_ptr<std::byte, Unmap>> regions_;
  std::span<std::byte> unused_;
  std::vector<std::span<std::byte>> unused_by_node_;
};

}  // namespace tandem
