#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

namespace tandem {

// The text of the system's error code `errno`.
std::string last_system_error();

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

 private:
  int fd_;
};

// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  // Takes `part` out of the process's resident memory. It can still be read.
  void release(std::span<const std::byte> part) const;

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace tandem
