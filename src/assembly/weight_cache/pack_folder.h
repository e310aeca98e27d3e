#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "assembly/weight_cache/options.h"
#include "assembly/weight_cache/pack_index.h"

namespace tandem {

// The folder of the weight cache, and its bound. It touches no file but packs and their parts.
// A process holds a shared lock on each pack that it uses, and an exclusive one on the part that it
// writes.
class PackFolder {
 public:
  static constexpr std::string_view kPackEnding = ".tandem-pack";
  static constexpr std::string_view kPartEnding = ".tandem-part";

  struct File {
    std::filesystem::path path;
    std::int64_t bytes = 0;
    std::int64_t used_ns = 0;  // since 1970

    bool is_part() const { return path.extension() == kPartEnding; }
    bool is_in_use() const;
    std::optional<PackIndex> index() const;
  };

  // Nothing if the cache is off, or if neither the options nor the environment name a place for it.
  static std::optional<PackFolder> find(const WeightCacheOptions& options);

  const std::filesystem::path& path() const { return path_; }
  // The least recently used first. Empty if the folder cannot be read.
  std::vector<File> files() const;
  // The most that they may take together, on the disk as it now is.
  std::int64_t limit() const;
  // Whether the folder could be made and written to.
  bool is_writable() const;
  void create() const;
  // Removes files that nobody uses, the oldest first, until `bytes` more are within the limit, or
  // none if that would not be enough. Gives the room that is then left.
  std::int64_t make_room(std::int64_t bytes) const;

 private:
  PackFolder(std::filesystem::path path, std::optional<double> gib)
      : path_(std::move(path)), gib_(gib) {}

  std::int64_t limit(std::int64_t held) const;

  std::filesystem::path path_;
  std::optional<double> gib_;
};

}  // namespace tandem
