#include "assembly/weight_cache/pack_writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "assembly/weight_cache/checksum.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/units.h"

namespace tandem {
namespace {

constexpr std::uint64_t kHugePageBytes = 2 << 20;
constexpr std::uint64_t kViewBytes = 256 << 20;
// A writer looks at the folder and the disk again after this many bytes.
constexpr std::int64_t kGrantBytes = 64 << 20;
constexpr double kWriterPatienceSeconds = 15;

std::string random_word() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

// Returns false if its writer has stalled.
bool wait_for_writer(const std::filesystem::path& part) {
  std::optional<FileStamp> seen;
  const double start = steady_seconds();
  double moved = start;
  bool was_held = true;
  for (bool told = false; const auto stamp = FileStamp::of(part);) {
    // Twice, since a new part is locked only a moment after it is made.
    const bool is_held = PackFolder::File{part}.is_in_use();
    if (!is_held && !was_held) return ::unlink(part.c_str()) == 0 || errno == ENOENT;
    was_held = is_held;
    if (std::exchange(seen, stamp) != stamp) moved = steady_seconds();
    if (steady_seconds() - moved > kWriterPatienceSeconds) return false;
    if (steady_seconds() - start > 1 && !std::exchange(told, true))
      log_info("waiting for another process, which is packing the same weights");
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

// Changes `part` if another process keeps that name.
FileDescriptor create_part(const PackFolder& folder, std::filesystem::path& part) {
  constexpr int kMostTurns = 16;
  folder.create();
  for (int turn = 0;; ++turn) {
    FileDescriptor file(::open(part.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0444));
    if (file.get() >= 0) {
      if (::flock(file.get(), LOCK_EX) == 0) return file;
      const std::string cause = last_system_error();
      ::unlink(part.c_str());
      fail("cannot lock a file in {}: {}", folder.path().string(), cause);
    }
    if (errno != EEXIST)
      fail("cannot write to {}: {}", folder.path().string(), last_system_error());
    if (turn == kMostTurns || !wait_for_writer(part))
      part.replace_filename(random_word().append(PackFolder::kPartEnding));
  }
}

// Writing past it would end the process.
std::uint64_t largest_file_bytes() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

PackWriter::PackWriter(PackFolder folder, const std::string& name, PackIndex header)
    : folder_(std::move(folder)),
      path_(folder_.path() / (name + std::string(PackFolder::kPartEnding))),
      file_(create_part(folder_, path_)),
      index_(std::move(header)) {}

void PackWriter::withdraw() const {
  if (owns_path()) ::unlink(path_.c_str());
}

// `tandem cache clear` may have removed the part, and another process have taken its name.
bool PackWriter::owns_path() const {
  struct stat own{};
  const std::optional<FileStamp> named = FileStamp::of(path_);
  return named && ::fstat(file_.get(), &own) == 0 && own.st_ino == named->inode;
}

void PackWriter::reserve(std::uint64_t bytes) {
  const std::uint64_t needed = round_up(end_ + bytes + 2 * kPackAlignment, kHugePageBytes);
  if (needed <= granted_) return;
  if (needed > largest_file_bytes()) fail("its file would be larger than ulimit -f allows");
  const std::uint64_t size = round_up(end_, kHugePageBytes);
  const auto more = static_cast<std::int64_t>(needed - size);
  const std::int64_t room = folder_.make_room(more);
  if (room < more) {
    fail("it is full, at the {} that --weight-cache-gib and its disk allow",
         format_bytes(folder_.limit()));
  }
  granted_ = std::min(largest_file_bytes(), size + std::clamp(kGrantBytes, more, room));
}

void PackWriter::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
  if (offset + bytes.size() > largest_file_bytes())
    fail("its file would be larger than ulimit -f allows");
  while (!bytes.empty()) {
    const ssize_t count =
        ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail("cannot write to {}: {}", folder_.path().string(), last_system_error());
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::span<const std::byte> PackWriter::append(ThreadPool& pool, const Sha256& key,
                                              std::span<const std::span<const std::byte>> pieces) {
  std::uint64_t size = 0;
  for (const std::span<const std::byte> piece : pieces) size += piece.size();
  const std::uint64_t next = end_ + round_up(size, kPackAlignment) + kPackAlignment;
  // The page cache gives a file a huge page only where one write covers all of it.
  if (const std::uint64_t last = round_up(next, kHugePageBytes) - kHugePageBytes; last >= end_)
    write_at(last, std::vector<std::byte>(kHugePageBytes));
  for (std::uint64_t at = end_; const std::span<const std::byte> piece : pieces) {
    write_at(at, piece);
    at += piece.size();
  }
  if (views_.empty() || views_.back().end() < next) {
    const std::uint64_t first = end_ / kHugePageBytes * kHugePageBytes;
    views_.emplace_back(file_, first, std::max(kViewBytes, round_up(next - first, kHugePageBytes)));
  }
  const std::span<const std::byte> mapped = views_.back().bytes(end_, size);
  const std::optional<std::uint64_t> checksum = checksum_of_mapped(pool, mapped);
  if (!checksum) fail("cannot read back what was written to {}", folder_.path().string());
  index_.entries.push_back({key, end_, size, *checksum});
  end_ = next;
  return mapped;
}

// There is no fsync, which would take seconds: what a crash leaves unwritten fails its checksum.
void PackWriter::publish(const std::string& prefix) {
  const std::string index = index_.encode();
  write_at(end_, std::as_bytes(std::span(index)));
  const std::filesystem::path pack =
      folder_.path() / (prefix + random_word().append(PackFolder::kPackEnding));
  if (!owns_path()) fail("it was cleared while the model loaded");
  if (::ftruncate(file_.get(), static_cast<off_t>(end_ + index.size())) != 0 ||
      ::rename(path_.c_str(), pack.c_str()) != 0) {
    fail("cannot write to {}: {}", folder_.path().string(), last_system_error());
  }
  path_.clear();
  ::flock(file_.get(), LOCK_SH);
}

}  // namespace tandem
