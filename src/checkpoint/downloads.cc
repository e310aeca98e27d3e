#include "checkpoint/downloads.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/gguf/file_names.h"
#include "checkpoint/hub.h"
#include "checkpoint/hub/gguf_download.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/repo_cache.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

// Links to files count, and are not followed into folders.
std::vector<fs::path> list_files_within(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(folder, absent)) {
    if (entry.is_regular_file(absent)) files.push_back(entry.path());
  }
  return files;
}

std::set<fs::path> targets_of(const std::vector<fs::path>& files) {
  std::set<fs::path> targets;
  for (const fs::path& file : files) targets.insert(fs::weakly_canonical(file));
  return targets;
}

std::uint64_t bytes_of(const std::set<fs::path>& files) {
  std::uint64_t bytes = 0;
  for (const fs::path& file : files) bytes += FileStamp::of(file).value_or(FileStamp()).size;
  return bytes;
}

// Of all its revisions.
std::vector<std::string> list_gguf_names(const RepoCache& repo) {
  std::set<std::string> names;
  for (const fs::path& snapshot : repo.snapshots()) {
    for (const fs::path& file : list_files_within(snapshot))
      names.insert(file.lexically_relative(snapshot));
  }
  std::erase_if(names, std::not_fn(is_relative_path));  // which could not be asked for
  return gguf::list_models({names.begin(), names.end()});
}

// Each part, in each revision.
std::vector<fs::path> list_gguf_files(const RepoCache& repo, const std::string& model) {
  std::vector<fs::path> files;
  for (const fs::path& snapshot : repo.snapshots()) {
    for (const std::string& part : gguf::list_parts(model)) {
      if (fs::exists(snapshot / part)) files.push_back(snapshot / part);
    }
  }
  return files;
}

// Such as Q4_K_M, if that names no other. Else its whole name.
std::string tag_of(const std::string& model, const std::vector<std::string>& models) {
  const std::string stem =
      model.substr(0, std::min(model.rfind(".gguf"), model.rfind("-00001-of-")));
  const std::string tag = stem.substr(stem.find_last_of("-./") + 1);
  return !tag.empty() && gguf::choose_by_tag(models, tag) == model ? tag : model;
}

Download::Kind kind_of(const RepoCache& repo) {
  const auto holds = [&](HubContent content) {
    return std::ranges::any_of(
        repo.snapshots(), [&](const fs::path& snapshot) { return is_complete(snapshot, content); });
  };
  if (holds(HubContent::kModel)) return Download::kModel;
  if (holds(HubContent::kAdapter)) return Download::kAdapter;
  return holds(HubContent::kDrafter) ? Download::kDrafter : Download::kIncomplete;
}

Removal remove_gguf(const RepoCache& repo, const HubName& name) {
  const std::vector<std::string> models = list_gguf_names(repo);
  const std::optional<std::string> model = gguf::choose_by_tag(models, name.tag);
  if (!model) fail("{} has no downloaded file {}. See `tandem list`", name.id, printable(name.tag));
  std::vector<std::string> others = models;
  std::erase(others, *model);
  if (const auto other = gguf::choose_by_tag(others, name.tag)) {
    fail("{} names both {} and {}. Give the whole name of one", printable(name.tag),
         printable(*model), printable(*other));
  }
  Removal removal{.paths = list_gguf_files(repo, *model)};
  std::set<fs::path> blobs = targets_of(removal.paths);
  removal.bytes = bytes_of(blobs);
  for (const fs::path& link : removal.paths) fs::remove(link);
  // Another file may have the same bytes.
  const std::set<fs::path> kept = targets_of(list_files_within(repo.folder() / "snapshots"));
  for (const fs::path& blob : blobs) {
    if (!kept.contains(blob) &&
        blob == fs::weakly_canonical(repo.folder()) / "blobs" / blob.filename())
      fs::remove(blob);
  }
  return removal;
}

// All that the repository holds besides its GGUF models.
Removal remove_rest(const RepoCache& repo) {
  std::vector<fs::path> kept = list_files_within(repo.folder() / "refs");
  for (const std::string& model : list_gguf_names(repo))
    std::ranges::copy(list_gguf_files(repo, model), std::back_inserter(kept));
  const std::set<fs::path> blobs = targets_of(kept);
  std::vector<fs::path> rest = list_files_within(repo.folder());
  std::erase_if(rest, [&](const fs::path& file) {
    return fs::is_symlink(file) ? std::ranges::count(kept, file) > 0
                                : blobs.contains(fs::weakly_canonical(file));
  });
  Removal removal{bytes_of(targets_of(rest)), {repo.folder()}};
  for (const fs::path& file : rest) fs::remove(file);
  return removal;
}

}  // namespace

std::vector<Download> list_downloads(const fs::path& cache) {
  std::vector<Download> downloads;
  for (const std::string& id : RepoCache::list_ids(cache)) {
    const RepoCache repo(cache, id);
    std::set<fs::path> rest = targets_of(list_files_within(repo.folder()));
    const std::vector<std::string> models = list_gguf_names(repo);
    for (const std::string& model : models) {
      const std::vector<fs::path> files = list_gguf_files(repo, model);
      const std::set<fs::path> blobs = targets_of(files);
      const bool whole = files.size() >= gguf::list_parts(model).size();
      downloads.push_back({id + ":" + tag_of(model, models),
                           whole ? Download::kModel : Download::kIncomplete, bytes_of(blobs)});
      for (const fs::path& blob : blobs) rest.erase(blob);
    }
    // `tandem plan` leaves a config or a header behind, which is no download to speak of.
    const auto is_partial = [](const fs::path& file) { return file.extension() == ".incomplete"; };
    constexpr std::uint64_t kSmallestShown = 32 << 20;
    const Download whole{id, kind_of(repo), bytes_of(rest)};
    if (whole.kind != Download::kIncomplete || whole.bytes >= kSmallestShown ||
        std::ranges::any_of(rest, is_partial))
      downloads.push_back(whole);
  }
  std::ranges::sort(downloads, {}, &Download::name);
  return downloads;
}

Removal remove_download(const fs::path& cache, const std::string& name) {
  const std::optional<HubName> model = HubName::parse(name);
  if (!model || !fs::is_directory(RepoCache(cache, model->id).folder())) {
    fail("{} is not among the downloads in {}. See `tandem list`", printable(name),
         printable(cache.string()));
  }
  const RepoCache repo(cache, model->id);
  if (repo.is_being_written()) fail("{} is being downloaded. Stop that first", model->id);
  if (!model->tag.empty()) return remove_gguf(repo, *model);
  if (fs::is_symlink(repo.folder()))
    fail("{} is a link. Delete it, and the folder that it leads to, yourself",
         printable(repo.folder().string()));
  // A name takes only its own row of the list with it, or the repository's only one.
  const std::size_t gguf_models = list_gguf_names(repo).size();
  if (gguf_models > 0 && std::ranges::count(list_downloads(cache), model->id, &Download::name) > 0)
    return remove_rest(repo);
  if (gguf_models > 1)
    fail("{} has {} GGUF models. Name them as `tandem list` does", model->id, gguf_models);
  Removal removal{bytes_of(targets_of(list_files_within(repo.folder()))), {repo.folder()}};
  fs::remove_all(repo.folder());
  return removal;
}

}  // namespace tandem
