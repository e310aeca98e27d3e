#include "assembly/weight_cache/checksum.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <vector>

#include "base/numbers.h"

namespace tandem {

std::optional<std::uint64_t> checksum_of_mapped(ThreadPool& pool,
                                                std::span<const std::byte> bytes) {
  constexpr std::size_t kPieceBytes = 512 << 10;
  std::vector<std::uint64_t> sums(divide_up(bytes.size(), kPieceBytes));
  std::atomic<bool> unreadable = false;
  const auto add_piece = [&](std::size_t index) {
    const auto rest = bytes.subspan(index * kPieceBytes);
    const auto piece = rest.first(std::min(rest.size(), kPieceBytes));
    // This reports what would be SIGBUS on a read. Linux knows it since 5.14.
    if (advise_on(piece, MADV_POPULATE_READ) != 0 && (errno == EFAULT || errno == EHWPOISON)) {
      unreadable = true;
    } else {
      sums[index] = checksum_of(piece);
    }
  };
  // In many loops, since other models wait for each, and this one may wait for the disk.
  const std::size_t batch = std::size_t{16} * pool.threads();
  for (std::size_t first = 0; first < sums.size(); first += batch) {
    pool.for_each(static_cast<int>(std::min(batch, sums.size() - first)),
                  [&](int index, int /*thread*/) { add_piece(first + index); });
  }
  if (unreadable) return std::nullopt;
  return checksum_of(std::as_bytes(std::span(sums)));
}

int advise_on(std::span<const std::byte> bytes, int advice) {
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(bytes.data()) % ::getpagesize();
  return ::madvise(const_cast<std::byte*>(bytes.data() - into_page), bytes.size() + into_page,
                   advice);
}

}  // namespace tandem
