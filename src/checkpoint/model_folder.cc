#include "checkpoint/model_folder.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/gguf/file_names.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestModelFolder = 3;

std::string name_without_part(const std::string& file) {
  const std::string stem = fs::path(file).stem();
  return gguf::list_parts(file).size() > 1 ? stem.substr(0, stem.rfind("-00001-of-")) : stem;
}

void add_models_in(const fs::path& root, const fs::path& within, int depth,
                   std::vector<NamedModelPath>& models) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(root / within, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (std::string name = entry->path().filename(); !name.starts_with('.'))
      names.push_back(std::move(name));
  }
  if (error && depth == 0) fail("cannot read {}: {}", root.string(), error.message());
  std::ranges::sort(names);

  const bool has_safetensors = std::ranges::any_of(
      names, [](const std::string& name) { return name.ends_with(".safetensors"); });
  if (has_safetensors && std::ranges::binary_search(names, "config.json")) {
    models.push_back({depth == 0 ? fs::canonical(root).filename() : within, root / within});
    return;
  }
  for (const std::string& file : gguf::list_models(names)) {
    const std::string name = name_without_part(file);
    const bool taken = std::ranges::count(models, name, &NamedModelPath::name) > 0;
    models.push_back({taken ? (within / name).string() : name, root / within / file});
  }
  for (const std::string& name : names) {
    if (depth < kDeepestModelFolder && fs::is_directory(root / within / name, error))
      add_models_in(root, within / name, depth + 1, models);
  }
}

}  // namespace

std::vector<NamedModelPath> list_model_folder(const fs::path& folder) {
  std::vector<NamedModelPath> models;
  add_models_in(folder, {}, 0, models);
  return models;
}

}  // namespace tandem
