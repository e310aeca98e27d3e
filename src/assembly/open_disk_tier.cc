#include "assembly/open_disk_tier.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "assembly/weight_cache/checksum.h"
#include "assembly/weight_cache/pack_index.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "checkpoint/gguf/file_names.h"

namespace tandem {
namespace {

// That decide the numbers of a model, an adapter or a drafter.
std::vector<std::string> deciding_files(const std::filesystem::path& path) {
  if (const auto file = gguf::find_file(path)) return gguf::list_parts(*file);
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path)) {
    const std::string name = entry.path().filename();
    if (name == "tokenizer_config.json" || name == "generation_config.json" ||
        name.ends_with("processor_config.json"))
      continue;
    if (name.ends_with(".safetensors") || name.ends_with("config.json") ||
        name.ends_with(".index.json"))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

bool has_changed_since(const std::filesystem::path& file,
                       std::chrono::system_clock::time_point time) {
  const std::optional<FileStamp> stamp = FileStamp::of(file);
  if (!stamp) return true;
  const std::chrono::sys_time changed{std::chrono::nanoseconds(stamp->changed_ns)};
  return changed >= time && changed <= std::chrono::system_clock::now();
}

// By content, so that a copy on another machine has the same. The folder remembers it.
std::uint64_t checksum_of_file(const std::string& path, PrefixFolder& folder, ThreadPool& threads) {
  const MappedFile file(path);
  const auto& [inode, size, modified, changed] = file.stamp();
  const PrefixFolder::Key key =
      sha256_of({path, fmt::format("{} {} {} {}", inode, size, modified, changed)});
  std::uint64_t sum = 0;
  if (folder.read(key, std::as_writable_bytes(std::span(&sum, 1)))) {
    folder.mark_used({&key, 1});
    return sum;
  }
  const std::optional<std::uint64_t> found = checksum_of_mapped(threads, file.bytes());
  if (!found) fail("cannot read {}", path);
  folder.write(key, std::as_bytes(std::span(&*found, 1)));
  return *found;
}

}  // namespace

std::unique_ptr<DiskTier> open_disk_tier(const Blueprint& blueprint, const Plan& plan,
                                         ThreadPool& threads, const Model& model,
                                         const Speculator& speculator) {
  const EngineOptions& options = blueprint.options;
  if (!options.prefix_folder.path || !options.prefix_cache) return nullptr;
  TANDEM_ASSERT(options.layout.ranks() == 1);
  auto folder = std::make_unique<PrefixFolder>(options.prefix_folder);
  bool replaced = false;
  const auto content_of = [&](const std::filesystem::path& path) {
    std::string sums;
    for (const std::filesystem::path file : deciding_files(path)) {
      // In a folder, a name decides whether a file is loaded.
      const std::string name = file.extension() == ".gguf" ? "" : file.filename();
      sums += fmt::format("{}/{}/", name, checksum_of_file(file, *folder, threads));
      replaced |= has_changed_since(file, blueprint.made);
    }
    return sums;
  };

  CacheBytes bytes;
  model.list_caches(bytes);
  const std::size_t without_drafter = bytes.size_of(0);
  speculator.list_caches(bytes);
  const bool has_drafter_cache = bytes.size_of(0) > without_drafter;
  const std::string drafter =
      has_drafter_cache && options.draft.drafter ? content_of(*options.draft.drafter) : "";

  // A new member of either does not compile until it has its place here.
  const auto& [rope_type, rope_factor, rope_original_length] = options.rope;
  const auto& [weight_format, cache_type] = blueprint.profile.formats;
  std::string settings = fmt::format(
      "{} {} {} {} {} {} {} {}", TANDEM_VERSION, kPackVersion, static_cast<int>(weight_format),
      static_cast<int>(cache_type), rope_type.value_or("-"), rope_factor.value_or(0),
      rope_original_length.value_or(0), blueprint.spec.rope_length.value_or(0));
  for (int group = 0; const CacheGroup& each : plan.model.cache)
    settings += fmt::format(" {}:{}", each.window.value_or(0), bytes.size_of(group++));

  const std::string weights = content_of(blueprint.checkpoint.path());
  std::vector identities{sha256_of({settings, weights, drafter})};
  for (const AdapterSource& adapter : options.adapters)
    identities.push_back(sha256_of({settings, weights, drafter, content_of(adapter.folder)}));
  if (replaced) {
    log_warning(
        "the model's files changed while it was loaded, so no prefixes are kept until the next "
        "start");
    return nullptr;
  }
  log_info("prefixes are kept in {}, up to {}", folder->path().string(),
           format_bytes(folder->capacity()));
  return std::make_unique<DiskTier>(std::move(folder), std::move(identities), std::move(bytes));
}

}  // namespace tandem
