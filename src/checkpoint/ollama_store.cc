#include "checkpoint/ollama_store.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/hub/names.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> list_ollama_stores() {
  if (const char* chosen = std::getenv("OLLAMA_MODELS"); chosen != nullptr && *chosen != 0)
    return {chosen};
  std::vector<fs::path> stores;
  if (const char* home = std::getenv("HOME")) stores.push_back(fs::path(home) / ".ollama/models");
  stores.emplace_back("/usr/share/ollama/.ollama/models");  // of its system service
  return stores;
}

// HOST/OWNER/NAME/TAG
std::optional<fs::path> manifest_of(const std::string& name) {
  const std::size_t colon = name.find(':');
  const std::string model = name.substr(0, colon);
  const std::string tag = colon == name.npos ? "latest" : name.substr(colon + 1);
  const auto slashes = std::ranges::count(model, '/');
  if (!is_relative_path(model) || !is_file_name(tag) || slashes > 2 ||
      (slashes == 1 && colon == name.npos))
    return std::nullopt;
  const fs::path above = slashes == 0   ? "registry.ollama.ai/library"
                         : slashes == 1 ? "registry.ollama.ai"
                                        : "";
  return above / model / tag;
}

// The shortest that manifest_of() takes.
std::string name_of(const fs::path& manifest) {
  std::string model = manifest.parent_path();
  for (const std::string_view usual : {"registry.ollama.ai/library/", "registry.ollama.ai/"}) {
    if (model.starts_with(usual)) model.erase(0, usual.size());
  }
  return model + ":" + manifest.filename().string();
}

fs::path find_model_blob(const fs::path& store, const fs::path& manifest, const std::string& name) {
  std::map<std::string, fs::path> blobs;  // by the last word of their media type
  try {
    const Json document = read_json_file(manifest);
    for (const Json& layer : document.at("layers")) {
      const auto type = layer.at("mediaType").get<std::string>();
      const auto digest = layer.at("digest").get<std::string>();
      constexpr std::string_view kHash = "sha256:";
      if (!digest.starts_with(kHash) || !is_sha256(digest.substr(kHash.size()))) {
        fail("{} has a digest that is no SHA-256. Run ollama pull {}", manifest.string(), name);
      }
      blobs.emplace(type.substr(type.rfind('.') + 1),
                    store / "blobs" / ("sha256-" + digest.substr(kHash.size())));
    }
  } catch (const Json::exception&) {
    fail("{} is no manifest of Ollama's. Run ollama pull {}", manifest.string(), name);
  }
  if (!blobs.contains("model"))
    fail("Ollama holds no GGUF file for {}. Give a model that it runs from one", name);
  if (!fs::exists(blobs["model"]))
    fail("{} is missing. Run ollama pull {}", blobs["model"].string(), name);
  if (blobs.contains("adapter")) {
    fail("Ollama's {} is a model with an adapter. Give {} as the model, with --lora NAME={}", name,
         blobs["model"].string(), blobs["adapter"].string());
  }
  return blobs["model"];
}

}  // namespace

std::optional<fs::path> find_in_ollama_store(const std::string& name) {
  const std::optional<fs::path> manifest = manifest_of(name);
  if (!manifest) return std::nullopt;
  for (const fs::path& store : list_ollama_stores()) {
    std::error_code unreadable;
    const fs::path path = store / "manifests" / *manifest;
    if (!fs::is_regular_file(path, unreadable)) continue;
    fs::path blob = find_model_blob(store, path, name);
    log_info(
        "using Ollama's {}. Its Modelfile's template, system prompt and parameters do not apply",
        name);
    return blob;
  }
  return std::nullopt;
}

std::vector<Download> list_ollama_models() {
  std::vector<Download> models;
  for (const fs::path& store : list_ollama_stores()) {
    std::error_code unreadable;
    const fs::path manifests = store / "manifests";
    for (const auto& entry : fs::recursive_directory_iterator(
             manifests, fs::directory_options::skip_permission_denied, unreadable)) {
      if (!entry.is_regular_file(unreadable)) continue;
      const std::string name = name_of(entry.path().lexically_relative(manifests));
      if (!manifest_of(name)) continue;
      try {
        models.push_back(
            {name, Download::kModel, fs::file_size(find_model_blob(store, entry.path(), name))});
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it could not be served
      }
    }
  }
  std::ranges::sort(models, {}, &Download::name);
  return models;
}

}  // namespace tandem
