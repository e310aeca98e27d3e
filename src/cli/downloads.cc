// tandem pull, list and rm.

#include "checkpoint/downloads.h"

#include "assembly/weight_cache/pack_folder.h"
#include "base/log.h"
#include "base/units.h"
#include "checkpoint/hub.h"
#include "checkpoint/ollama_store.h"
#include "cli/commands.h"
#include "model/encoder/encoder_spec.h"
#include "model/read_spec.h"

namespace tandem {
namespace {

// Only whether Tandem knows it: it may be meant for a larger machine.
void require_known_model(const std::filesystem::path& config) {
  const Checkpoint checkpoint(config);
  if (is_encoder(checkpoint)) {
    read_encoder_spec(checkpoint);
  } else {
    read_model_spec(checkpoint, {});
  }
}

// Gives their size.
std::uint64_t remove_packs_of(const Removal& removal, const PackFolder& folder) {
  std::uint64_t bytes = 0;
  for (const PackFolder::File& file : folder.files()) {
    const std::optional<PackIndex> index = file.index();
    if (!index || !index->is_stale()) continue;
    const auto holds_it = [&](const std::filesystem::path& path) {
      return (index->model + "/")
          .starts_with(std::filesystem::weakly_canonical(path).string() + "/");
    };
    if (std::ranges::any_of(removal.paths, holds_it) && std::filesystem::remove(file.path))
      bytes += file.bytes;
  }
  return bytes;
}

}  // namespace

void run_pull(HubOptions hub, const PullFlags& flags) {
  hub.revision = flags.revision;
  if (flags.role == "model") hub.check_config = require_known_model;
  if (flags.role != "model")
    hub.content = flags.role == "adapter" ? HubContent::kAdapter : HubContent::kDrafter;
  for (const std::string& model : flags.models) {
    try {
      fmt::print("{}\n", printable(resolve_model(model, hub).string()));
    } catch (const Error& error) {
      throw ModelUnavailable(error.what());
    }
  }
}

void run_list(const std::filesystem::path& cache, bool only_names) {
  constexpr std::string_view kRemarks[] = {"", "  (adapter)", "  (drafter)", "  (incomplete)"};
  const std::vector<Download> downloads = list_downloads(cache);
  const auto show = [&](const Download& each, std::string_view remark) {
    if (!only_names)
      fmt::print("{:>10}  {}{}\n", format_bytes(each.bytes), printable(each.name), remark);
    if (only_names && each.kind == Download::kModel) fmt::print("{}\n", printable(each.name));
  };
  std::uint64_t total = 0;
  for (const Download& each : downloads) {
    show(each, kRemarks[each.kind]);
    total += each.bytes;
  }
  for (const Download& each : list_ollama_models()) show(each, "  (Ollama's)");
  if (only_names) return;
  fmt::print("{} in {}\n", downloads.empty() ? "nothing is downloaded" : format_bytes(total),
             printable(cache.string()));
}

void run_rm(const std::filesystem::path& cache, const std::vector<std::string>& models,
            WeightCacheOptions packs) {
  packs.gib.reset();  // a cache that has been turned off may still hold packs
  const std::optional<PackFolder> folder = PackFolder::find(packs);
  const std::vector<Download> ollamas = list_ollama_models();
  for (const std::string& model : models) {
    if (std::ranges::count(ollamas, model, &Download::name) > 0)
      fail("{0} is Ollama's. Run ollama rm {0}", printable(model));
    const Removal removal = remove_download(cache, model);
    const std::uint64_t packed = folder ? remove_packs_of(removal, *folder) : 0;
    fmt::print("removed {} ({}{})\n", printable(model), format_bytes(removal.bytes),
               packed > 0 ? fmt::format(", and {} of packed weights", format_bytes(packed)) : "");
  }
}

}  // namespace tandem
