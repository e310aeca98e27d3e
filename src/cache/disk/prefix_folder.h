#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <set>
#include <span>

#include "base/sha256.h"
#include "cache/disk/options.h"

namespace tandem {

// A private, bounded folder with a checksummed file for each key. It drops the least recently used.
// Whatever goes wrong with a file, it is only missing. Any thread may call it, one at a time to
// write, and other processes may use the same folder.
class PrefixFolder {
 public:
  using Key = Sha256;

  // Throws if the folder cannot be made, or is somebody else's.
  explicit PrefixFolder(const PrefixFolderOptions& options);

  const std::filesystem::path& path() const { return path_; }
  // What is sure to stay, if it was used last.
  std::int64_t capacity() const { return limit_ - 2 * slack(); }
  static std::int64_t size_on_disk(std::size_t bytes);
  // Without asking the disk.
  bool has(const Key& key) const;
  bool read(const Key& key, std::span<std::byte> out);
  void write(const Key& key, std::span<const std::byte> bytes);
  // Of these, the last will be dropped first.
  void mark_used(std::span<const Key> keys);

 private:
  // What may be written before the folder is looked at again.
  std::int64_t slack() const { return limit_ / 16; }
  std::filesystem::path path_of(const Key& key) const;
  void forget(const Key& key);
  // Learns what the folder holds now, and trims it to `most` bytes. Returns what is left.
  std::int64_t sweep(std::int64_t most);

  std::filesystem::path path_;
  std::int64_t limit_ = 0;
  std::int64_t room_ = 0;  // until the next sweep
  bool failing_ = false;
  mutable std::mutex mutex_;
  std::set<Key> keys_;
};

}  // namespace tandem
