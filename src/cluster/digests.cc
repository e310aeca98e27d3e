#include "cluster/digests.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "checkpoint/drafter_files.h"
#include "checkpoint/gguf/file_names.h"
#include "checkpoint/hub/documents.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";

constexpr std::uint64_t kSamples = 2048;  // they cover a file of up to 8 MiB

// FNV-1a, over the size and evenly spaced blocks.
std::uint64_t sample_hash(const fs::path& path, std::uint64_t samples) {
  std::array<unsigned char, 4096> block{};
  const FileDescriptor file(path, O_RDONLY);
  ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);
  const std::uint64_t size = fs::file_size(path);
  std::uint64_t hash = 0xcbf29ce484222325 ^ size;
  for (std::uint64_t at = 0; at < size; at += std::max(block.size(), size / samples)) {
    const ssize_t count = ::pread(file.get(), block.data(), block.size(), static_cast<off_t>(at));
    if (count < 0) fail("cannot read {}: {}", path.string(), last_system_error());
    for (const unsigned char byte : std::span(block).first(count))
      hash = (hash ^ byte) * 0x100000001b3;
  }
  return hash;
}

void add(Digests& digests, const fs::path& path, std::string_view owner, const std::string& holder,
         std::uint64_t samples = kSamples) {
  if (!fs::is_regular_file(path)) return;
  digests.push_back({fmt::format("{}'s {}", owner, path.filename().string()), holder, samples,
                     sample_hash(path, samples)});
}

// Does nothing for a folder.
void add_gguf(Digests& digests, const fs::path& first, std::string_view owner,
              const std::string& holder) {
  if (gguf::is_header_only(first)) return;
  for (const std::string& part : gguf::list_parts(first)) add(digests, part, owner, holder);
}

// Those that hold the tensors, whether they are there or not.
std::vector<fs::path> list_weight_files(const fs::path& folder, const TensorFilter& tensors) {
  std::vector<fs::path> files;
  if (fs::is_regular_file(folder)) {
    if (gguf::is_header_only(folder)) return files;
    for (const std::string& part : gguf::list_parts(folder)) files.emplace_back(part);
  } else if (fs::exists(folder / kWeights) || !fs::exists(folder / kIndex)) {
    files.push_back(folder / kWeights);
  } else if (const auto shards = read_shard_names(folder / kIndex, tensors)) {
    for (const std::string& shard : *shards) files.push_back(folder / shard);
  }
  return files;
}

// The files share one file's samples, since a host may have hundreds that it will never read.
void skim_weights(Digests& digests, const fs::path& folder, const std::string& holder) {
  constexpr std::uint64_t kFewestSamples = 32;
  const std::vector<fs::path> files = list_weight_files(folder, any_tensor);
  for (const fs::path& file : files) {
    add(digests, file, "the model", holder, std::max(kFewestSamples, kSamples / files.size()));
  }
}

}  // namespace

Digests digest_companions(const fs::path& folder, const EngineOptions& options,
                          const std::string& holder) {
  Digests digests;
  for (const char* name : {"config.json", kIndex}) add(digests, folder / name, "the model", holder);
  for (const AdapterSource& adapter : options.adapters) {
    add_gguf(digests, adapter.folder, "adapter " + adapter.name, holder);
    for (const char* name : {Adapter::kConfigFile, Adapter::kWeightsFile}) {
      add(digests, adapter.folder / name, "adapter " + adapter.name, holder);
    }
  }
  if (const auto& drafter = options.draft.drafter) {
    add_gguf(digests, *drafter, "the drafter", holder);
    for (const char* name : {"config.json", kWeights, kMedusaFile}) {
      add(digests, *drafter / name, "the drafter", holder);
    }
  }
  return digests;
}

Digests digest_outline(const fs::path& folder, const EngineOptions& options,
                       const std::string& holder) {
  Digests digests = digest_companions(folder, options, holder);
  skim_weights(digests, folder, holder);
  return digests;
}

Digests digest_weights(const fs::path& folder, const TensorFilter& tensors,
                       const std::string& holder) {
  Digests digests;
  for (const fs::path& file : list_weight_files(folder, tensors))
    add(digests, file, "the model", holder);
  return digests;
}

void merge_digests(Digests& known, const Digests& more) {
  for (const FileDigest& digest : more) {
    const auto other = std::ranges::find_if(known, [&](const FileDigest& each) {
      return each.file == digest.file && each.samples == digest.samples;
    });
    if (other == known.end()) {
      known.push_back(digest);
    } else if (other->hash != digest.hash) {
      fail(
          "the checkpoints differ: {} is not the same for {} as it was for {}. Give every host the "
          "same files, and start afresh after changing them",
          digest.file, digest.holder, other->holder);
    }
  }
}

}  // namespace tandem
