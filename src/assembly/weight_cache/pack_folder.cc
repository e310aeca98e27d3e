#include "assembly/weight_cache/pack_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/file.h"
#include "base/variables.h"

namespace tandem {
namespace {

constexpr std::int64_t kMostUsualCacheBytes = std::int64_t{64} << 30;
constexpr std::int64_t kLeftFreeBytes = std::int64_t{2} << 30;

std::filesystem::path nearest_existing(std::filesystem::path path) {
  std::error_code ignored;
  while (!std::filesystem::exists(path, ignored) && path.has_relative_path())
    path = path.parent_path();
  return path;
}

std::int64_t total_bytes(const std::vector<PackFolder::File>& files) {
  std::int64_t sum = 0;
  for (const PackFolder::File& file : files) sum += file.bytes;
  return sum;
}

}  // namespace

bool PackFolder::File::is_in_use() const {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return ::flock(file.get(), (is_part() ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0 &&
         errno == EWOULDBLOCK;
}

std::optional<PackIndex> PackFolder::File::index() const {
  return PackIndex::read(FileDescriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
}

std::optional<PackFolder> PackFolder::find(const WeightCacheOptions& options) {
  if (!options.enabled || options.gib == 0) return std::nullopt;
  if (options.folder) return PackFolder(std::filesystem::absolute(*options.folder), options.gib);
  if (const auto cache = path_in_variable("XDG_CACHE_HOME"))
    return PackFolder(*cache / "tandem/weights", options.gib);
  if (const auto home = path_in_variable("HOME"))
    return PackFolder(*home / ".cache/tandem/weights", options.gib);
  return std::nullopt;
}

std::vector<PackFolder::File> PackFolder::files() const {
  std::vector<File> found;
  std::error_code error;
  for (std::filesystem::directory_iterator next(path_, error), end; !error && next != end;
       next.increment(error)) {
    const std::filesystem::path& path = next->path();
    struct stat status{};
    if ((path.extension() == kPackEnding || path.extension() == kPartEnding) &&
        ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      found.push_back(
          {path, status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec});
    }
  }
  std::ranges::sort(found, {}, &File::used_ns);
  return found;
}

std::int64_t PackFolder::limit() const { return limit(total_bytes(files())); }

std::int64_t PackFolder::limit(std::int64_t held) const {
  std::error_code error;
  const auto space = std::filesystem::space(nearest_existing(path_), error);
  const std::int64_t usable = held + (error ? 0 : static_cast<std::int64_t>(space.available));
  const std::int64_t wanted = gib_ ? static_cast<std::int64_t>(*gib_ * (1 << 30))
                                   : std::min(kMostUsualCacheBytes, usable / 2);
  return std::max<std::int64_t>(0, std::min(wanted, usable - kLeftFreeBytes));
}

bool PackFolder::is_writable() const {
  const std::filesystem::path nearest = nearest_existing(path_);
  std::error_code ignored;
  return std::filesystem::is_directory(nearest, ignored) && ::access(nearest.c_str(), W_OK) == 0;
}

void PackFolder::create() const {
  std::error_code error;
  // A model may be private, so a new folder is its owner's alone.
  if (std::filesystem::create_directories(path_, error)) ::chmod(path_.c_str(), 0700);
  if (error) fail("cannot make {}: {}", path_.string(), error.message());
}

std::int64_t PackFolder::make_room(std::int64_t bytes) const {
  std::vector<File> idle = files();
  std::int64_t room = limit(total_bytes(idle)) - total_bytes(idle);
  const auto remove = [&](const File& file) {
    if (::unlink(file.path.c_str()) == 0) room += file.bytes;
  };
  // An empty part may have yet to be locked. Any other that is not has lost its writer.
  std::erase_if(idle, [&](const File& file) {
    if (!file.is_part()) return room >= bytes || file.is_in_use();
    if (file.bytes > 0 && !file.is_in_use()) remove(file);
    return true;
  });
  if (room + total_bytes(idle) < bytes) return room;
  for (const File& file : idle) {
    if (room < bytes) remove(file);
  }
  return room;
}

}  // namespace tandem
