#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace tandem {
namespace {

FileStamp stamp_in(const struct stat& status) {
  // Unsigned, since a file's time may be set to anything.
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
  };
  return {status.st_ino, status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

}  // namespace

std::string last_system_error() { return std::generic_category().message(errno); }

std::filesystem::path beside_program(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

std::string read_file(const std::filesystem::path& path) {
  const FileDescriptor file(path, O_RDONLY);
  std::string text;
  std::array<char, 1 << 16> block;
  while (const ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count > 0) {
      text.append(block.data(), count);
    } else if (errno != EINTR) {
      fail("cannot read {}: {}", path.string(), last_system_error());
    }
  }
  return text;
}

FileDescriptor::FileDescriptor(const std::filesystem::path& path, int flags)
    : fd_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (fd_ < 0) fail("cannot open {}: {}", path.string(), last_system_error());
}

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) ::close(fd_);
}

bool FileDescriptor::is_at(const std::filesystem::path& path) const {
  struct stat opened{};
  struct stat named{};
  return ::fstat(fd_, &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

std::optional<FileStamp> FileStamp::of(const std::filesystem::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return stamp_in(status);
}

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path), file_(path, O_RDONLY) {
  struct stat status{};
  if (::fstat(file_.get(), &status) != 0) {
    fail("cannot read {}: {}", path.string(), last_system_error());
  }
  stamp_ = stamp_in(status);
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return;
  const void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.get(), 0);
  if (address == MAP_FAILED) {
    fail("cannot map {}: {}{}", path.string(), last_system_error(),
         errno == ENOMEM ? ". Raise ulimit -v" : "");
  }
  bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

bool MappedFile::copy(const std::byte* from, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(file_.get(), out.data(), out.size(), from - bytes_.data());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    from += count;
    out = out.subspan(count);
  }
  return true;
}

void MappedFile::release(std::span<const std::byte> part) const {
  const auto into_page = static_cast<std::size_t>(part.data() - bytes_.data()) % ::getpagesize();
  ::madvise(const_cast<std::byte*>(part.data() - into_page), part.size() + into_page,
            MADV_DONTNEED);
}

}  // namespace tandem
