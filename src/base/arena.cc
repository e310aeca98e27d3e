#include "base/arena.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/address_space.h"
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
// Under a limit on address space, a region's unused end is no longer free.
constexpr std::size_t kFrugalRegionBytes = 4 << 20;
constexpr std::size_t kFrugalOwnRegionBytes = 256 << 10;

}  // namespace

void Arena::Unmap::operator()(std::byte* address) const {
  ASAN_UNPOISON_MEMORY_REGION(address, size);
  ::munmap(address, size);
}

template <typename OnNewRegion>
std::byte* Arena::take(std::span<std::byte>& unused, std::size_t size, const OnNewRegion& prepare) {
  // The gap lets AddressSanitizer see an overrun.
  const std::size_t with_gap = round_up(size, kCacheLine) + kCacheLine;
  std::span<std::byte> own_region;
  std::span<std::byte>* source = &unused;
  if (with_gap > unused.size()) {
    std::size_t length = std::max(with_gap, kRegionBytes);
    if (address_space_is_limited()) {
      if (with_gap >= kFrugalOwnRegionBytes) source = &own_region;
      length = source == &own_region ? with_gap : kFrugalRegionBytes;
    }
    void* address = ::mmap(nullptr, length, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) {
      fail(
          "cannot reserve {} MiB of memory: {}{}", divide_up(length, std::size_t{1} << 20),
          last_system_error(),
          address_space_is_limited() ? ". Raise ulimit -v and -d, or lower --kv-cache-tokens" : "");
    }
    ::madvise(address, length, MADV_HUGEPAGE);
    regions_.emplace_back(static_cast<std::byte*>(address), Unmap{length});
    *source = {regions_.back().get(), length};
    prepare(*source);
  }
  std::byte* result = source->data();
  ASAN_POISON_MEMORY_REGION(result + size, with_gap - size);
  *source = source->subspan(with_gap);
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
