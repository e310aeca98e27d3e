#pragma once

#include "checkpoint/hub/remote_repo.h"
#include "checkpoint/hub/repo_cache.h"

namespace tandem {

// Puts `file` among the cache's blobs, unless it is there. It continues an earlier attempt, and the
// blob gets its name only after its hash was checked.
void download_blob(RemoteRepo& repo, const RemoteFile& file, const RepoCache& cache);

}  // namespace tandem
