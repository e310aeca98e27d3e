#include "cache/disk/prefix_folder.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <limits>
#include <utility>
#include <vector>

#include "base/checksum.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/numbers.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kFormatVersion = 1;
constexpr std::int64_t kUsualMostBytes = std::int64_t{64} << 30;
// A file that is still being written has its key's name, and then this and a random ending.
constexpr std::string_view kUnfinished = ".part-";
constexpr auto kAbandonedAfter = std::chrono::minutes(10);

struct EntryHeader {
  std::uint64_t version = kFormatVersion;
  Sha256 key{};
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;

  static EntryHeader of(const Sha256& key, std::span<const std::byte> bytes) {
    return {.key = key, .size = bytes.size(), .checksum = checksum_of(bytes)};
  }
  bool operator==(const EntryHeader&) const = default;
};

// Of a name that starts with one.
std::optional<Sha256> key_in(std::string_view name) {
  Sha256 key{};
  if (name.size() < 2 * key.size()) return std::nullopt;
  for (const char* at = name.data(); std::uint8_t& byte : key) {
    if (std::from_chars(at, at + 2, byte, 16).ptr != at + 2) return std::nullopt;
    at += 2;
  }
  return key;
}

// The files tell what the prompts were, and decide what the model answers.
void make_private(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder.parent_path(), error);
  ::mkdir(folder.c_str(), S_IRWXU);
  struct stat found{};
  if (error || ::stat(folder.c_str(), &found) != 0) {
    fail("cannot make {}: {}. Give another --prefix-cache-dir", folder.string(),
         error ? error.message() : last_system_error());
  }
  if (!S_ISDIR(found.st_mode) || found.st_uid != ::geteuid())
    fail("{} is no folder of this user's. Give another --prefix-cache-dir", folder.string());
  ::chmod(folder.c_str(), S_IRWXU);
}

}  // namespace

PrefixFolder::PrefixFolder(const PrefixFolderOptions& options)
    : path_(*options.path / fmt::format("prefixes-v{}", kFormatVersion)) {
  make_private(path_);
  const std::int64_t held = sweep(std::numeric_limits<std::int64_t>::max());
  limit_ = options.gib
               ? static_cast<std::int64_t>(*options.gib * (1 << 30))
               : std::min<std::int64_t>(kUsualMostBytes, (fs::space(path_).available + held) / 2);
  if (held > limit_) sweep(limit_);
}

std::int64_t PrefixFolder::size_on_disk(std::size_t bytes) {
  constexpr std::size_t kBlock = 4096;
  return static_cast<std::int64_t>(round_up(sizeof(EntryHeader) + bytes, kBlock));
}

fs::path PrefixFolder::path_of(const Key& key) const {
  return path_ / fmt::format("{:02x}", fmt::join(key, ""));
}

bool PrefixFolder::has(const Key& key) const {
  const std::scoped_lock lock(mutex_);
  return keys_.contains(key);
}

bool PrefixFolder::read(const Key& key, std::span<std::byte> out) {
  const fs::path path = path_of(key);
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  EntryHeader header;
  const iovec parts[] = {{&header, sizeof header}, {out.data(), out.size()}};
  if (std::cmp_equal(::readv(file.get(), parts, 2), sizeof header + out.size()) &&
      header == EntryHeader::of(key, out)) {
    return true;
  }
  if (file.get() >= 0) {
    log_warning("{} is damaged, so its part of a prompt is computed again", path.string());
    ::unlink(path.c_str());
  }
  forget(key);
  return false;
}

// Nothing is synced, since the checksum tells of a file that a crash has cut short.
void PrefixFolder::write(const Key& key, std::span<const std::byte> bytes) {
  const std::int64_t size = size_on_disk(bytes.size());
  if (size > capacity()) return;
  // Users clear it by deleting it.
  if (std::error_code error; !fs::exists(path_, error)) {
    fs::create_directories(path_.parent_path(), error);
    ::mkdir(path_.c_str(), S_IRWXU);
    room_ = 0;
  }
  if (size > room_) {
    room_ = std::max(size, slack());
    sweep(limit_ - room_);
  }
  room_ -= size;

  const fs::path path = path_of(key);
  std::string unfinished = fmt::format("{}{}XXXXXX", path.string(), kUnfinished);
  const FileDescriptor file(::mkostemp(unfinished.data(), O_CLOEXEC));
  EntryHeader header = EntryHeader::of(key, bytes);
  const iovec parts[] = {{&header, sizeof header},
                         {const_cast<std::byte*>(bytes.data()), bytes.size()}};
  if (file.get() >= 0) errno = ENOSPC;  // which is what a short write means
  if (file.get() < 0 ||
      std::cmp_not_equal(::writev(file.get(), parts, 2), sizeof header + bytes.size()) ||
      ::rename(unfinished.c_str(), path.c_str()) != 0) {
    if (!std::exchange(failing_, true))
      log_warning("cannot keep prefixes in {}: {}", path_.string(), last_system_error());
    ::unlink(unfinished.c_str());
    return;
  }
  failing_ = false;
  const std::scoped_lock lock(mutex_);
  keys_.insert(key);
}

void PrefixFolder::mark_used(std::span<const Key> keys) {
  std::error_code error;
  for (auto time = fs::file_time_type::clock::now(); const Key& key : keys) {
    time -= std::chrono::microseconds(1);
    if (!has(key)) continue;
    fs::last_write_time(path_of(key), time, error);
    if (error == std::errc::no_such_file_or_directory) forget(key);
  }
}

void PrefixFolder::forget(const Key& key) {
  const std::scoped_lock lock(mutex_);
  keys_.erase(key);
}

std::int64_t PrefixFolder::sweep(std::int64_t most) {
  struct File {
    Key key;
    FileStamp stamp;
  };
  std::vector<File> files;
  std::error_code error, ignored;
  const auto abandoned = fs::file_time_type::clock::now() - kAbandonedAfter;
  for (fs::directory_iterator entry(path_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const std::optional<Key> key = key_in(name);
    if (!key) continue;
    if (name.size() == 2 * key->size()) {
      if (const auto stamp = FileStamp::of(entry->path())) files.push_back({*key, *stamp});
    } else if (name.find(kUnfinished) != name.npos && entry->last_write_time(ignored) < abandoned) {
      ::unlink(entry->path().c_str());
    }
  }
  std::ranges::sort(files, std::greater(), [](const File& file) { return file.stamp.modified_ns; });

  std::set<Key> kept;
  std::int64_t seen = 0;
  std::int64_t held = 0;
  for (const auto& [key, stamp] : files) {
    seen +=
        size_on_disk(std::max<std::size_t>(stamp.size, sizeof(EntryHeader)) - sizeof(EntryHeader));
    if (seen <= most) {
      kept.insert(key);
      held = seen;
    } else {
      ::unlink(path_of(key).c_str());
    }
  }
  const std::scoped_lock lock(mutex_);
  keys_.swap(kept);
  return held;
}

}  // namespace tandem
