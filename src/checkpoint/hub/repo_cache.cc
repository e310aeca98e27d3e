#include "checkpoint/hub/repo_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub/names.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";

std::string folder_name(std::string id) {
  if (const auto slash = id.find('/'); slash != std::string::npos) id.replace(slash, 1, "--");
  return std::string(kFolderPrefix) + id;
}

// A name to prepare a file under, which is then renamed so that no reader sees half of it. Process
// ids would not do: containers that share a cache repeat them.
fs::path scratch_name(const fs::path& folder) {
  return folder / fmt::format(".tandem-{:08x}", std::random_device()());
}

}  // namespace

void fail_to_write_cache(const fs::path& path, const std::string& cause) {
  fail("cannot write {}: {}. Make room there, or set HF_HOME to a folder that can be written",
       path.string(), cause);
}

RepoCache::RepoCache(const fs::path& cache, const std::string& id)
    : folder_(cache / folder_name(id)), locks_(cache / ".locks" / folder_name(id)) {}

std::optional<std::string> RepoCache::id_of(const fs::path& folder) {
  std::string id = folder.filename();
  if (!id.starts_with(kFolderPrefix)) return std::nullopt;
  id.erase(0, kFolderPrefix.size());
  if (const std::size_t dashes = id.find("--"); dashes != id.npos) id.replace(dashes, 2, "/");
  return is_repo_id(id) ? std::optional(id) : std::nullopt;
}

std::vector<std::string> RepoCache::list_ids(const fs::path& cache) {
  std::vector<std::string> ids;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(cache, absent)) {
    if (const auto id = id_of(entry.path())) ids.push_back(*id);
  }
  return ids;
}

std::vector<fs::path> RepoCache::snapshots() const {
  std::error_code absent;
  return {fs::directory_iterator(folder_ / "snapshots", absent), {}};
}

bool RepoCache::is_being_written() const {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(locks_, absent)) {
    const FileDescriptor lock(::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    if (::flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) return true;
  }
  return false;
}

std::optional<std::string> RepoCache::commit_of(const std::string& revision) const {
  if (is_sha1(revision)) return revision;
  const fs::path ref = folder_ / "refs" / revision;
  if (!fs::is_regular_file(ref)) return std::nullopt;
  std::string commit = read_file(ref);
  if (commit.ends_with('\n')) commit.pop_back();
  if (!is_sha1(commit)) return std::nullopt;
  return commit;
}

FileDescriptor RepoCache::lock_blob(const std::string& hash) const {
  fs::create_directories(folder_ / "blobs");
  fs::create_directories(locks_);
  const fs::path path = locks_ / (hash + ".lock");
  while (true) {
    FileDescriptor lock(path, O_RDWR | O_CREAT);
    // Some network file systems have no locks. The hash check still keeps bad bytes out.
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      log_info("waiting for another process that is downloading the same file");
      if (::flock(lock.get(), LOCK_EX) != 0) continue;
    }
    // Python's filelock may delete the file as it releases it.
    if (lock.is_at(path)) return lock;
  }
}

void RepoCache::link(const std::string& commit, const std::string& name,
                     const std::string& hash) const {
  const fs::path path = snapshot(commit) / name;
  fs::create_directories(path.parent_path());
  const fs::path scratch = scratch_name(folder_);
  std::error_code no_links;
  fs::create_symlink(blob(hash).lexically_relative(path.parent_path()), scratch, no_links);
  if (no_links) fs::copy_file(blob(hash), scratch);
  fs::rename(scratch, path);
}

void RepoCache::mark_absent(const std::string& commit, const std::string& name) const {
  const fs::path marker = folder_ / ".no_exist" / commit / name;
  std::error_code ignored;
  fs::create_directories(marker.parent_path(), ignored);
  const std::ofstream empty(marker);
}

bool RepoCache::is_marked_absent(const std::string& commit, const std::string& name) const {
  return fs::exists(folder_ / ".no_exist" / commit / name);
}

void RepoCache::set_ref(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_whole(folder_ / "refs" / revision, commit);
}

void RepoCache::keep_header(const std::string& commit, const std::string& name,
                            std::string_view bytes) const {
  write_whole(headers(commit) / name, bytes);
}

void RepoCache::write_whole(const fs::path& path, std::string_view bytes) const {
  fs::create_directories(path.parent_path());
  const fs::path scratch = scratch_name(folder_);
  const FileDescriptor file(scratch, O_WRONLY | O_CREAT | O_EXCL);
  if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      ::fsync(file.get()) != 0) {
    const std::string cause = last_system_error();
    fs::remove(scratch);
    fail_to_write_cache(path, cause);
  }
  fs::rename(scratch, path);
}

}  // namespace tandem
