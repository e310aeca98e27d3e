#include "checkpoint/hub/download.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "base/units.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/progress.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kHashBlockBytes = 1 << 20;

// Reads what reached the disk, not what came over the wire, so resumed parts are checked too.
bool has_hash(const fs::path& path, const RemoteFile& file) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free);
  const bool git_blob = is_sha1(file.hash);
  if (!digest || EVP_DigestInit(digest.get(), git_blob ? EVP_sha1() : EVP_sha256()) != 1) {
    fail("OpenSSL cannot compute the hash of {}", file.name);
  }
  if (git_blob) {
    const std::string header = fmt::format("blob {}", file.size);
    EVP_DigestUpdate(digest.get(), header.c_str(), header.size() + 1);
  }
  const FileDescriptor input(path, O_RDONLY);
  std::vector<char> block(kHashBlockBytes);
  while (const ssize_t count = ::read(input.get(), block.data(), block.size())) {
    if (count > 0) {
      EVP_DigestUpdate(digest.get(), block.data(), count);
    } else if (errno != EINTR) {
      fail("cannot read {}: {}", path.string(), last_system_error());
    }
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  EVP_DigestFinal(digest.get(), bytes.data(), &size);
  std::string hex;
  for (const unsigned char byte : std::span(bytes).first(size)) hex += fmt::format("{:02x}", byte);
  return hex == file.hash;
}

// The part of a blob that has arrived so far.
class PartialBlob {
 public:
  explicit PartialBlob(fs::path path)
      : path_(std::move(path)), file_(path_, O_WRONLY | O_CREAT), size_(fs::file_size(path_)) {}

  const fs::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }

  void write_at(std::uint64_t offset, std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = ::pwrite(file_.get(), bytes.data(), bytes.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail_to_write_cache(path_, last_system_error());
      bytes.remove_prefix(count);
      offset += count;
    }
    size_ = std::max(size_, offset);
  }

  void clear() {
    fs::resize_file(path_, 0);
    size_ = 0;
  }

  // Without the fsync, a power cut could leave the new name on unwritten blocks.
  void publish_as(const fs::path& blob) {
    if (::fsync(file_.get()) != 0) fail_to_write_cache(path_, last_system_error());
    fs::rename(path_, blob);
  }

 private:
  fs::path path_;
  FileDescriptor file_;
  std::uint64_t size_;
};

void require_room(const PartialBlob& partial, const RemoteFile& file) {
  std::error_code unknown;
  const fs::space_info space = fs::space(partial.path(), unknown);
  const std::uint64_t needed = file.size - partial.size();
  // Some FUSE file systems report a capacity of zero.
  if (unknown || space.capacity == 0 || space.free >= needed) return;
  fail_to_write_cache(partial.path().parent_path(),
                      fmt::format("{} needs {}, but the disk has {} free", file.name,
                                  format_bytes(needed), format_bytes(space.free)));
}

void fetch_rest(RemoteRepo& repo, const RemoteFile& file, PartialBlob& partial) {
  require_room(partial, file);
  DownloadProgress progress(file.name, partial.size(), file.size);
  for (Backoff backoff = repo.backoff(); partial.size() < file.size;) {
    const std::uint64_t before = partial.size();
    try {
      repo.read(file, before, [&](std::uint64_t offset, std::string_view piece) {
        partial.write_at(offset, piece);
        progress.update(offset + piece.size());
      });
    } catch (const TransientHubError& error) {
      if (partial.size() > before) backoff.reset();
      backoff.wait_after(error);
    }
  }
}

}  // namespace

void download_blob(RemoteRepo& repo, const RemoteFile& file, const RepoCache& cache) {
  const fs::path blob = cache.blob(file.hash);
  const FileDescriptor lock = cache.lock_blob(file.hash);
  if (fs::is_regular_file(blob) && fs::file_size(blob) == file.size) return;

  PartialBlob partial(blob.string() + ".incomplete");
  if (partial.size() > file.size) partial.clear();
  // The second attempt starts afresh, in case it was the resumed part that was damaged.
  for (int attempt = 0; attempt < 2; ++attempt) {
    fetch_rest(repo, file, partial);
    if (has_hash(partial.path(), file)) {
      partial.publish_as(blob);
      return;
    }
    partial.clear();
  }
  fs::remove(partial.path());
  throw HubError(fmt::format(
      "{} arrived damaged twice: its hash is not the hub's. Check HF_ENDPOINT and any proxy",
      file.name));
}

}  // namespace tandem
