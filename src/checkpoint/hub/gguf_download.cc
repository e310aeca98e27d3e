#include "checkpoint/hub/gguf_download.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "checkpoint/gguf/file_names.h"
#include "checkpoint/gguf/header.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/names.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

bool needs_weights(HubContent content) {
  return content != HubContent::kConfig && content != HubContent::kText;
}

std::vector<std::string> list_gguf_models(const RepoListing& listing) {
  std::vector<std::string> names;
  std::ranges::copy_if(listing.files, std::back_inserter(names), is_relative_path);
  return gguf::list_models(names);
}

bool has_all_parts(const fs::path& first) {
  return std::ranges::all_of(gguf::list_parts(first),
                             [](const std::string& part) { return fs::is_regular_file(part); });
}

// Among the files under `folder` whose names have `suffix` appended.
std::optional<fs::path> find_whole(const fs::path& folder, const std::string& tag,
                                   const std::string& suffix) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(folder, absent)) {
    const std::string name = entry.path().lexically_relative(folder);
    if (name.ends_with(suffix)) names.push_back(name.substr(0, name.size() - suffix.size()));
  }
  const std::optional<std::string> chosen = gguf::choose_by_tag(gguf::list_models(names), tag);
  if (!chosen || !has_all_parts(folder / (*chosen + suffix))) return std::nullopt;
  return folder / (*chosen + suffix);
}

// A header does not state its length, so ever longer starts of the file are tried.
std::string fetch_header(RemoteRepo& repo, const RemoteFile& file) {
  std::string start;
  for (std::uint64_t wanted = 64 << 10;; wanted *= 4) {
    repo.read_start(file, std::min(wanted, file.size), start);
    try {
      start.resize(gguf::parse_header(start, file.name).bytes);
      return start;
    } catch (const gguf::HeaderCutShort&) {
      if (start.size() >= file.size) throw;
    }
  }
}

// A plan's header must not take the name away from a commit that has weights.
void remember_gguf(const RepoCache& cache, const std::string& revision, const std::string& commit,
                   bool has_weights) {
  if (is_sha1(revision)) return;
  const std::optional<std::string> earlier = cache.commit_of(revision);
  if (has_weights || !earlier || !fs::exists(cache.snapshot(*earlier)))
    cache.set_ref(revision, commit);
}

}  // namespace

std::optional<HubName> HubName::parse(const std::string& text) {
  const std::size_t colon = text.find(':');
  HubName name{text.substr(0, colon), colon == text.npos ? "" : text.substr(colon + 1)};
  if (!is_repo_id(name.id) || (colon != text.npos && !is_relative_path(name.tag)))
    return std::nullopt;
  return name;
}

bool lists_gguf(const RepoListing& listing) { return !list_gguf_models(listing).empty(); }

std::optional<fs::path> find_cached_gguf(const RepoCache& cache, const HubName& name,
                                         const HubOptions& options) {
  const std::optional<std::string> commit = cache.commit_of(options.revision);
  if (!commit) return std::nullopt;
  std::optional<fs::path> found = find_whole(cache.snapshot(*commit), name.tag, "");
  if (found || needs_weights(options.content)) return found;
  return find_whole(cache.headers(*commit), name.tag, std::string(gguf::kHeaderSuffix));
}

fs::path download_gguf(RemoteRepo& repo, const RepoListing& listing, const RepoCache& cache,
                       const HubName& name, const HubOptions& options) {
  const std::vector<std::string> models = list_gguf_models(listing);
  if (models.empty()) fail("{} has no GGUF file. Give its id without :{}", name.id, name.tag);
  const std::optional<std::string> chosen = gguf::choose_by_tag(models, name.tag);
  if (!chosen) {
    throw HubError(fmt::format("{} has no GGUF file with the tag {}. It has {}", name.id, name.tag,
                               fmt::join(models, ", ")));
  }
  const std::string& commit = listing.commit;
  const std::string suffix(gguf::kHeaderSuffix);
  fs::path whole = cache.snapshot(commit) / *chosen;
  fs::path header = cache.headers(commit) / (*chosen + suffix);
  const std::vector<std::string> parts = gguf::list_parts(*chosen);
  for (const std::string& part : parts) {
    if (!listing.files.contains(part))
      fail("{} lacks {}. Try another tag or --revision", name.id, part);
  }

  const bool checks = options.check_config && options.content == HubContent::kModel;
  if (!has_all_parts(whole) && (checks || !needs_weights(options.content))) {
    for (const std::string& part : parts) {
      if (fs::is_regular_file(cache.headers(commit) / (part + suffix))) continue;
      cache.keep_header(commit, part + suffix, fetch_header(repo, repo.describe(commit, part)));
    }
    if (options.check_config && options.content != HubContent::kConfig)
      options.check_config(header);
    if (!needs_weights(options.content)) {
      remember_gguf(cache, options.revision, commit, false);
      return header;
    }
  }
  for (const std::string& part : parts) {
    if (fs::is_regular_file(cache.snapshot(commit) / part)) continue;
    const RemoteFile file = repo.describe(commit, part);
    download_blob(repo, file, cache);
    cache.link(commit, part, file.hash);
  }
  remember_gguf(cache, options.revision, commit, true);
  return whole;
}

}  // namespace tandem
