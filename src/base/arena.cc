#include "base/arena.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace tandem {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kRegionBytes = std::size_t{256} << 20;

}  // namespace

void Arena::Unmap::operator()(std::byte* address) const {
  ASAN_UNPOISON_MEMORY_REGION(address, size);
  ::munmap(address, size);
}

template <typename OnNewRegion>
std::byte* Arena::take(std::span<std::byte>& unused, std::size_t size, const OnNewRegion& prepare) {
  // The gap lets AddressSanitizer see an overrun.
  const std::size_t with_gap = round_up(size, kCacheLine) + kCacheLine;
  if (with_gap > unused.size()) {
    const std::size_t length = std::max(with_gap, kRegionBytes);
    void* address = ::mmap(nullptr, length, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) {
      fail("cannot reserve {} MiB of memory: {}", length >> 20, last_system_error());
    }
    ::madvise(address, length, MADV_HUGEPAGE);
    regions_.emplace_back(static_cast<std::byte*>(address), Unmap{length});
    unused = {regions_.back().get(), length};
    prepare(unused);
  }
  std::byte* result = unused.data();
  ASAN_POISON_MEMORY_REGION(result + size, with_gap - size);
  unused = unused.subspan(with_gap);
  return result;
}

std::byte* Arena::allocate_bytes(std::size_t size) {
  return take(unused_, size, [](std::span<std::byte> /*region*/) {});
}

std::byte* Arena::allocate_on(const ThreadPlacement& placement, int index, std::size_t size) {
  if (placement.nodes().size() == 1) return allocate_bytes(size);
  unused_by_node_.resize(placement.nodes().size());
  return take(unused_by_node_[index], size,
              [&](std::span<std::byte> region) { placement.bind_memory(index, region); });
}

}  // namespace tandem
