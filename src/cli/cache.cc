#include <fmt/chrono.h>
#include <unistd.h>

#include <cerrno>
#include <ranges>

#include "assembly/weight_cache/pack_folder.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"

namespace tandem {
namespace {

std::string describe_pack(const PackFolder::File& file) {
  const std::optional<PackIndex> index = file.index();
  const bool in_use = file.is_in_use();
  if (file.is_part()) return in_use ? "(being written)" : "(unfinished)";
  if (!index) return "(damaged, or of another release)";
  return fmt::format("{:<11}{}{}{}", printable(index->precision), printable(index->model),
                     index->is_stale() ? " (stale)" : "", in_use ? " (in use)" : "");
}

void list_packs(const PackFolder& folder) {
  const std::vector<PackFolder::File> files = folder.files();
  if (!files.empty()) fmt::print("{:>10}  {:<18}{:<11}model\n", "size", "last used", "precision");
  std::int64_t total = 0;
  for (const PackFolder::File& file : files | std::views::reverse) {
    fmt::print("{:>10}  {:%F %R}  {}\n", format_bytes(file.bytes),
               fmt::localtime(file.used_ns / 1'000'000'000), describe_pack(file));
    total += file.bytes;
  }
  fmt::print("{} of at most {}, in {}\n", format_bytes(total), format_bytes(folder.limit()),
             printable(folder.path().string()));
}

void clear_packs(const PackFolder& folder) {
  std::int64_t removed = 0;
  std::int64_t in_use = 0;
  for (const PackFolder::File& file : folder.files()) {
    if (file.is_in_use()) in_use += file.bytes;
    if (::unlink(file.path.c_str()) != 0 && errno != ENOENT) {
      fail("cannot remove {}: {}. Run this as the cache's owner", file.path.string(),
           last_system_error());
    }
    removed += file.bytes;
  }
  fmt::print("removed {} from {}\n", format_bytes(removed), printable(folder.path().string()));
  if (in_use > 0)
    fmt::print("{} of that is in use, and leaves the disk when that ends\n", format_bytes(in_use));
}

}  // namespace

void run_cache(WeightCacheOptions options, bool clear) {
  // A cache that has been turned off may still hold packs.
  if (options.gib == 0) options.gib.reset();
  const std::optional<PackFolder> folder = PackFolder::find(options);
  if (!folder) fail("neither HOME nor XDG_CACHE_HOME names a folder. Give --weight-cache-dir");
  clear ? clear_packs(*folder) : list_packs(*folder);
}

}  // namespace tandem
