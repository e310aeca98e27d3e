#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace tandem {

// The text of the system's error code `errno`.
std::string last_system_error();

// A file in the running program's folder. That is right even after the program has been replaced.
std::filesystem::path beside_program(std::string_view name);

std::string read_file(const std::filesystem::path& path);

// Owns a POSIX file descriptor.
class FileDescriptor {
 public:
  // Takes open(2)'s flags, and throws an Error that names the file.
  FileDescriptor(const std::filesystem::path& path, int flags);
  explicit FileDescriptor(int owned) : fd_(owned) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&&) = delete;
  ~FileDescriptor();

  int get() const { return fd_; }
  // Whether the file has not been deleted or replaced.
  bool is_at(const std::filesystem::path& path) const;

 private:
  int fd_;
};

// What tells one state of a file from another without reading it. No program can set the last.
struct FileStamp {
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::uint64_t modified_ns = 0;
  std::uint64_t changed_ns = 0;

  // Nothing if there is no such file.
  static std::optional<FileStamp> of(const std::filesystem::path& path);
  bool operator==(const FileStamp&) const = default;
};

// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  // As it was when it was opened.
  const FileStamp& stamp() const { return stamp_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  // Copies from `from`, within bytes(), without touching the mapping. Where that would raise
  // SIGBUS, since the file has shrunk or its disk has failed, this returns false.
  [[nodiscard]] bool copy(const std::byte* from, std::span<std::byte> out) const;
  // Takes `part` out of the process's resident memory. It can still be read.
  void release(std::span<const std::byte> part) const;

 private:
  std::filesystem::path path_;
  FileDescriptor file_;
  FileStamp stamp_;
  std::span<const std::byte> bytes_;
};

}  // namespace tandem
