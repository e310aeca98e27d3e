#pragma once

// A pack is one file of the weight cache: packed matrices, then their index, then a trailer that
// gives the index's size and checksum. It never changes once it has its name.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/sha256.h"

namespace tandem {

// Raise it whenever the same tensors would be packed into other bytes, as by another rounding or
// layout, and whenever the layout of a pack changes.
constexpr std::uint32_t kPackVersion = 1;

// Each matrix starts at a multiple of this, and has at least as many bytes behind it.
constexpr std::uint64_t kPackAlignment = 64;

struct PackIndex {
  struct Entry {
    Sha256 key{};
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::uint64_t checksum = 0;
  };

  std::string model;  // its path
  std::string precision;
  Sha256 config{};
  std::map<std::string, FileStamp> sources;  // by path: the files that the matrices came from
  std::vector<Entry> entries;

  // With the trailer.
  std::string encode() const;
  // Nothing if the pack is damaged, or of another version. Its entries lie within the file.
  static std::optional<PackIndex> read(const FileDescriptor& pack);

  // Whether a source has changed, or is gone.
  bool is_stale() const;
};

}  // namespace tandem
