#pragma once

// Tells whether ranks have the same checkpoint, as far as any two of them have the same file.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "assembly/options.h"
#include "checkpoint/tensor_filter.h"

namespace tandem {

struct FileDigest {
  std::string file;           // such as "the model's config.json"
  std::string holder;         // such as "rank 2"
  std::uint64_t samples = 0;  // only hashes of as many can be compared
  std::uint64_t hash = 0;
};

using Digests = std::vector<FileDigest>;

// Of the config, the index, the adapters and the drafter.
Digests digest_companions(const std::filesystem::path& folder, const EngineOptions& options,
                          const std::string& holder);
// Of those, and of a few samples of whatever weights are there: all that is known before the split.
Digests digest_outline(const std::filesystem::path& folder, const EngineOptions& options,
                       const std::string& holder);
// Of the files with these tensors, as far as they are there. A large file is sampled throughout.
Digests digest_weights(const std::filesystem::path& folder, const TensorFilter& tensors,
                       const std::string& holder);
// Throws, naming the file and both holders, where two differ.
void merge_digests(Digests& known, const Digests& more);

}  // namespace tandem
