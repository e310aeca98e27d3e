#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "checkpoint/hub/remote_repo.h"
#include "checkpoint/hub/repo_cache.h"

namespace tandem {

// OWNER/NAME, or OWNER/NAME:TAG for one of its GGUF files.
struct HubName {
  std::string id;
  std::string tag;  // such as Q4_K_M, or a file's whole name

  static std::optional<HubName> parse(const std::string& text);
};

bool lists_gguf(const RepoListing& listing);

// These two give the file that the tag names, or its first part. Where the options ask for no
// weights, that may be only its header.

std::optional<std::filesystem::path> find_cached_gguf(const RepoCache& cache, const HubName& name,
                                                      const HubOptions& options);
std::filesystem::path download_gguf(RemoteRepo& repo, const RepoListing& listing,
                                    const RepoCache& cache, const HubName& name,
                                    const HubOptions& options);

}  // namespace tandem
