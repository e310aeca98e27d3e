#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/checksum.h"
#include "base/thread_pool.h"

namespace tandem {

// Of a part of a mapped file, whose pages it also brings in. Nothing if they cannot be read.
std::optional<std::uint64_t> checksum_of_mapped(ThreadPool& pool, std::span<const std::byte> bytes);

// madvise(2), on all the pages that `bytes` touch.
int advise_on(std::span<const std::byte> bytes, int advice);

}  // namespace tandem
