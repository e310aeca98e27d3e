#include "checkpoint/hub.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/adapter.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/drafter_files.h"
#include "checkpoint/encoder_files.h"
#include "checkpoint/gguf/file_names.h"
#include "checkpoint/hub/documents.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/gguf_download.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/ollama_store.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";
constexpr std::array kOptionalFiles = {
    "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
    "chat_template.jinja",    "chat_template.json",    "additional_chat_templates/tool_use.jinja",
    "hf_quant_config.json"};
constexpr std::array kAdapterFiles = {Adapter::kConfigFile, Adapter::kWeightsFile};
// How long a cached model waits to hear whether there is a newer one.
constexpr std::chrono::seconds kUpdateCheckLimit{3};

std::optional<fs::path> find_cached(const RepoCache& cache, const HubOptions& options) {
  const auto commit = cache.commit_of(options.revision);
  if (!commit) return std::nullopt;
  fs::path snapshot = cache.snapshot(*commit);
  return is_complete(snapshot, options.content, options.tensors)
             ? std::optional(std::move(snapshot))
             : std::nullopt;
}

// Tandem downloads the weights last, but another program may have fetched only some of the files.
fs::path use_cached(const RepoCache& cache, fs::path snapshot, const HubOptions& options) {
  if (!fs::is_directory(snapshot)) return snapshot;
  for (const char* name : {"generation_config.json", "tokenizer_config.json"}) {
    if (options.content == HubContent::kModel && !fs::exists(snapshot / name) &&
        !fs::exists(snapshot / kMedusaFile) && !cache.is_marked_absent(snapshot.filename(), name)) {
      log_warning("the cached copy may lack {}. Start once with the hub in reach", name);
    }
  }
  return snapshot;
}

// Safetensors come first where a repository has both.
bool offers_only_gguf(const RepoListing& listing, HubContent content) {
  const auto has = [&](const char* name) { return listing.files.contains(name); };
  const bool has_safetensors = content == HubContent::kAdapter
                                   ? has(Adapter::kWeightsFile)
                                   : has(kWeights) || has(kShardIndex) || has(kMedusaFile);
  return !has_safetensors && lists_gguf(listing);
}

// Null if it has none.
const char* tokenizer_of(const RepoListing& listing) {
  const auto* found = std::ranges::find_if(
      kTokenizerFiles, [&](const char* name) { return listing.files.contains(name); });
  return found != kTokenizerFiles.end() ? *found : nullptr;
}

void require_servable(const std::string& id, const RepoListing& listing) {
  const auto has_type = [&](std::string_view extension) {
    return std::ranges::any_of(listing.files,
                               [&](const std::string& name) { return name.ends_with(extension); });
  };
  if (!listing.files.contains(kWeights) && !listing.files.contains(kShardIndex)) {
    if (listing.files.contains(Adapter::kConfigFile)) {
      fail(
          "{} is an adapter, not a whole model. Give the model that it was trained on, and add it "
          "with --lora",
          id);
    }
    if (has_type(".bin") || has_type(".pt") || has_type(".pth")) {
      fail(
          "{} has only pickled weights, which can run code and are never loaded. Load it in "
          "transformers, call save_pretrained, and give that folder",
          id);
    }
    fail("{} has no {}. Give a model in transformers' format", id, kWeights);
  }
  if (!listing.files.contains(kConfig)) {
    fail("{} has no {}. Give a model in transformers' format", id, kConfig);
  }
  if (tokenizer_of(listing) == nullptr) {
    fail(
        "{} has no {}. Load the model and its tokenizer in transformers, call save_pretrained on "
        "both, and give that folder",
        id, kTokenizerFiles.front());
  }
}

// The files of an adapter or a drafter, which needs no tokenizer. Nothing for a whole model.
std::vector<std::string> list_addition(const std::string& id, const RepoListing& listing,
                                       HubContent content) {
  const auto has = [&](const char* name) { return listing.files.contains(name); };
  if (content == HubContent::kAdapter) return {kAdapterFiles.begin(), kAdapterFiles.end()};
  if (content == HubContent::kDrafter || (!has(kWeights) && !has(kShardIndex))) {
    if (has(kMedusaFile)) return {kConfig, kMedusaFile};
    if (has(kMedusaPickle)) refuse_pickled_drafter(id, kMedusaPickle, kMedusaFile);
  }
  if (content != HubContent::kDrafter) return {};
  if (!has(kWeights) && !has(kShardIndex) && has("pytorch_model.bin"))
    refuse_pickled_drafter(id, "pytorch_model.bin", kWeights);
  if (tokenizer_of(listing) != nullptr || (!has(kWeights) && has(kShardIndex))) return {};
  return {kConfig, kWeights};
}

// A name that leads to a whole model must not move to a part of one.
void remember_model(const RepoCache& cache, const std::string& revision,
                    const std::string& commit) {
  if (is_sha1(revision)) return;
  const auto whole = [&](const std::string& each) {
    return is_complete(cache.snapshot(each), HubContent::kModel, any_tensor);
  };
  const auto earlier = cache.commit_of(revision);
  if (whole(commit) || !earlier || !whole(*earlier)) cache.set_ref(revision, commit);
}

fs::path download(const HubName& model, const HubOptions& options, const RepoCache& cache,
                  bool has_fallback) {
  const std::string& id = model.id;
  HubOptions access = options;
  if (has_fallback) access.patience = {};
  RemoteRepo repo(id, access);
  const RepoListing listing =
      repo.list(has_fallback ? std::optional(kUpdateCheckLimit) : std::nullopt);
  if (!model.tag.empty() || offers_only_gguf(listing, options.content)) {
    return download_gguf(repo, listing, cache, model, options);
  }
  fs::path snapshot = cache.snapshot(listing.commit);
  const auto fetch = [&](const std::string& name) {
    if (fs::is_regular_file(snapshot / name)) return;
    const RemoteFile file = repo.describe(listing.commit, name);
    download_blob(repo, file, cache);
    cache.link(listing.commit, name, file.hash);
  };
  if (const auto files = list_addition(id, listing, options.content); !files.empty()) {
    for (const std::string& name : files) {
      if (!listing.files.contains(name)) fail("{} has no {}", id, name);
    }
    std::ranges::for_each(files, fetch);
    if (!is_sha1(options.revision)) cache.set_ref(options.revision, listing.commit);
    return snapshot;
  }

  const bool config_only = options.content == HubContent::kConfig;
  if (!config_only || !listing.files.contains(kConfig)) require_servable(id, listing);
  const auto fetch_from_modules = [&](const char* name) {
    for (const EncoderModule& module : read_encoder_modules(Checkpoint(snapshot))) {
      const std::string path = module.folder + "/" + name;
      if (listing.files.contains(path)) fetch(path);
    }
  };
  fetch(kConfig);
  for (const char* name : {kModulesFile, kTextSettingsFile, kPromptsFile}) {
    if (listing.files.contains(name)) fetch(name);
  }
  fetch_from_modules(kConfig);
  if (config_only) {
    remember_model(cache, options.revision, listing.commit);
    return snapshot;
  }
  if (options.check_config) options.check_config(snapshot);
  fetch(tokenizer_of(listing));
  for (const char* name : kOptionalFiles) {
    listing.files.contains(name) ? fetch(name) : cache.mark_absent(listing.commit, name);
  }
  fetch_from_modules(kWeights);
  if (options.content == HubContent::kText) {
    // The weights are for other machines to fetch.
  } else if (listing.files.contains(kWeights)) {
    fetch(kWeights);
  } else {
    fetch(kShardIndex);
    const auto shards = read_shard_names(snapshot / kShardIndex, options.tensors);
    if (!shards || !std::ranges::includes(listing.files, *shards)) {
      fail("the {} of {} does not name shards that lie beside it. Try another --revision",
           kShardIndex, id);
    }
    for (const std::string& shard : *shards) fetch(shard);
  }
  if (listing.files.contains(kMedusaFile)) fetch(kMedusaFile);
  remember_model(cache, options.revision, listing.commit);
  return snapshot;
}

fs::path resolve_hub_id(const HubName& model, const HubOptions& options) {
  const std::string id = model.tag.empty() ? model.id : model.id + ":" + model.tag;
  const RepoCache cache(options.cache, model.id);
  std::optional<fs::path> cached = model.tag.empty() ? find_cached(cache, options) : std::nullopt;
  if (!cached) cached = find_cached_gguf(cache, model, options);
  if (options.offline) {
    if (cached) return use_cached(cache, *cached, options);
    fail(
        "{} is no folder, and its revision {} is not whole in the cache at {}. Unset "
        "HF_HUB_OFFLINE to download it",
        id, options.revision, options.cache.string());
  }
  try {
    return download(model, options, cache, cached.has_value());
  } catch (const HubError& error) {
    if (!cached) throw;
    log_warning("using the cached copy of {}: {}", id, error.what());
    return use_cached(cache, *cached, options);
  }
}

}  // namespace

bool is_complete(const fs::path& snapshot, HubContent content, const TensorFilter& tensors) {
  const auto has = [&](const std::string& name) { return fs::is_regular_file(snapshot / name); };
  if (content == HubContent::kAdapter) return std::ranges::all_of(kAdapterFiles, has);
  if (content == HubContent::kConfig) return has(kConfig);
  if (!has(kConfig)) return false;
  const bool has_tokenizer = std::ranges::any_of(kTokenizerFiles, has);
  // Heads alone, or wanted alone.
  if (has(kMedusaFile) && (content == HubContent::kDrafter || !has_tokenizer)) return true;
  if (content != HubContent::kDrafter && !has_tokenizer) return false;
  if (content == HubContent::kText || has(kWeights)) return true;
  if (!has(kShardIndex)) return false;
  const auto shards = read_shard_names(snapshot / kShardIndex, tensors);
  return shards && std::ranges::all_of(*shards, has);
}

fs::path resolve_model(const std::string& id_or_folder, const HubOptions& options) {
  std::error_code unreadable;
  const fs::file_status status = fs::status(id_or_folder, unreadable);
  const bool adapter = options.content == HubContent::kAdapter;
  if (gguf::is_header_only(id_or_folder) && fs::is_regular_file(status) &&
      options.content != HubContent::kConfig) {
    fail("{} is only the header of a model. Give the model's hub id", printable(id_or_folder));
  }
  if (const auto file = gguf::find_file(id_or_folder)) return *file;
  if (fs::is_directory(status)) return id_or_folder;
  if (fs::exists(status)) {
    fail("{} is a file, and not in GGUF. Give the folder that holds {} and the weights",
         printable(id_or_folder), adapter ? Adapter::kConfigFile : kConfig);
  }
  if (const auto file = adapter ? std::nullopt : find_in_ollama_store(id_or_folder)) return *file;
  const std::optional<HubName> name = HubName::parse(id_or_folder);
  const bool names_file =
      id_or_folder.ends_with(".gguf") && id_or_folder.find('/') == std::string::npos;
  if (names_file || (!name && id_or_folder.ends_with(".gguf"))) {
    fail("cannot open the file '{}': {}", printable(id_or_folder), unreadable.message());
  }
  if (!name) {
    fail("cannot open the folder '{}': {}. Give {}", printable(id_or_folder), unreadable.message(),
         adapter ? "an adapter's folder or hub id"
                 : "a model's folder, or a hub id such as Qwen/Qwen3-0.6B");
  }
  if (!name->tag.empty() && name->id.find('/') == std::string::npos) {
    fail(
        "Ollama's store has no {0}. Run ollama pull {0}, set OLLAMA_MODELS, or give OWNER/REPO:TAG "
        "for a file on the hub",
        id_or_folder);
  }
  if (!is_revision(options.revision)) {
    fail("'{}' is no revision. Give --revision a branch, a tag or a commit",
         printable(options.revision));
  }
  try {
    return resolve_hub_id(*name, options);
  } catch (const fs::filesystem_error& error) {
    fail_to_write_cache(error.path1(), error.code().message());
  }
}

Origin origin_of(const fs::path& folder, const HubOptions& options) {
  // A GGUF file may lie at any depth in its snapshot.
  for (fs::path snapshot = folder; snapshot.has_relative_path();
       snapshot = snapshot.parent_path()) {
    const std::string commit = snapshot.filename();
    const std::optional<std::string> id = RepoCache::id_of(snapshot.parent_path().parent_path());
    if (!id || !is_sha1(commit)) continue;
    const RepoCache cache(options.cache, *id);
    if (cache.snapshot(commit) == folder) return {*id, commit};
    if (fs::is_directory(folder) ||
        (cache.snapshot(commit) != snapshot && cache.headers(commit) != snapshot))
      break;
    fs::path file = folder.lexically_relative(snapshot);
    if (gguf::is_header_only(file)) file.replace_extension();
    return {*id + ":" + file.string(), commit};
  }
  return {fs::absolute(folder)};
}

}  // namespace tandem
