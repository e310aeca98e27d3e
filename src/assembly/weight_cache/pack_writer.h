#pragma once

#include <list>
#include <span>
#include <string>

#include "assembly/weight_cache/pack_folder.h"
#include "assembly/weight_cache/pack_index.h"
#include "assembly/weight_cache/pack_view.h"
#include "base/thread_pool.h"

namespace tandem {

// Writes one pack, as a part that gets its name only once it is whole. What it has written stays
// mapped while it lives. Every failure is an Error, and leaves the earlier matrices as they are.
class PackWriter {
 public:
  // First waits for any process that writes the part `name`, for as long as that makes progress.
  PackWriter(PackFolder folder, const std::string& name, PackIndex header);
  PackWriter(const PackWriter&) = delete;
  PackWriter& operator=(const PackWriter&) = delete;
  ~PackWriter() { withdraw(); }

  // Throws unless the folder has room for a matrix of this size, or can be given it.
  void reserve(std::uint64_t bytes);
  // Writes the pieces one after another, into reserved room, and gives them as they are mapped.
  std::span<const std::byte> append(ThreadPool& pool, const Sha256& key,
                                    std::span<const std::span<const std::byte>> pieces);
  PackIndex& index() { return index_; }
  // Its name starts with `prefix`.
  void publish(const std::string& prefix);
  // Removes the part, unless it has been published.
  void withdraw() const;

 private:
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
  bool owns_path() const;

  PackFolder folder_;
  std::filesystem::path path_;  // empty once it is published
  FileDescriptor file_;
  PackIndex index_;
  std::list<PackView> views_;
  std::uint64_t end_ = 0;      // of the matrices
  std::uint64_t granted_ = 0;  // the size that the file may grow to
};

}  // namespace tandem
