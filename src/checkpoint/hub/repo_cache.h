#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace tandem {

// One model's part of the Hugging Face cache, laid out as huggingface_hub does it:
//
//   models--OWNER--NAME/blobs/HASH              a file's bytes, only ever whole
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a link to a blob
//   models--OWNER--NAME/refs/REVISION           a commit
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   says that the commit has no such file
//   models--OWNER--NAME/headers/COMMIT/FILE     the header of a GGUF file; only Tandem has these
//   .locks/models--OWNER--NAME/HASH.lock        held while a blob is written
//
// Every name given to it must have passed the checks in names.h.
class RepoCache {
 public:
  RepoCache(const std::filesystem::path& cache, const std::string& id);
  // Nothing unless `folder` is named as a model's part of a cache.
  static std::optional<std::string> id_of(const std::filesystem::path& folder);
  // Of the models that have a part of `cache`.
  static std::vector<std::string> list_ids(const std::filesystem::path& cache);

  const std::filesystem::path& folder() const { return folder_; }
  std::vector<std::filesystem::path> snapshots() const;
  std::filesystem::path blob(const std::string& hash) const { return folder_ / "blobs" / hash; }
  std::filesystem::path snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }
  std::filesystem::path headers(const std::string& commit) const {
    return folder_ / "headers" / commit;
  }
  // The commit that `revision` stood for when it was last downloaded.
  std::optional<std::string> commit_of(const std::string& revision) const;

  // Waits until no other process writes the blob. Closing the descriptor lets the next one in.
  FileDescriptor lock_blob(const std::string& hash) const;
  bool is_being_written() const;
  void link(const std::string& commit, const std::string& name, const std::string& hash) const;
  // Does nothing in a cache that cannot be written.
  void mark_absent(const std::string& commit, const std::string& name) const;
  bool is_marked_absent(const std::string& commit, const std::string& name) const;
  void set_ref(const std::string& revision, const std::string& commit) const;
  void keep_header(const std::string& commit, const std::string& name,
                   std::string_view bytes) const;

 private:
  void write_whole(const std::filesystem::path& path, std::string_view bytes) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

[[noreturn]] void fail_to_write_cache(const std::filesystem::path& path, const std::string& cause);

}  // namespace tandem
