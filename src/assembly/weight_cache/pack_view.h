#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/error.h"
#include "base/file.h"

namespace tandem {

// A stretch of a pack, mapped read-only, whose pages all processes share. It may reach past the
// file's end, and then shows what is written there later.
class PackView {
 public:
  PackView(const FileDescriptor& pack, std::uint64_t offset, std::size_t size)
      : offset_(offset),
        size_(size),
        address_(
            ::mmap(nullptr, size, PROT_READ, MAP_SHARED, pack.get(), static_cast<off_t>(offset))) {
    if (address_ == MAP_FAILED) fail("cannot map its file: {}", last_system_error());
    // Where the file system can, it then reads whole huge pages from the disk.
    ::madvise(address_, size, MADV_HUGEPAGE);
  }
  PackView(const PackView&) = delete;
  PackView& operator=(const PackView&) = delete;
  ~PackView() { ::munmap(address_, size_); }

  std::uint64_t end() const { return offset_ + size_; }
  // `offset` counts from the file's start.
  std::span<const std::byte> bytes(std::uint64_t offset, std::size_t size) const {
    return {static_cast<const std::byte*>(address_) + (offset - offset_), size};
  }

 private:
  std::uint64_t offset_;
  std::size_t size_;
  void* address_;
};

}  // namespace tandem
