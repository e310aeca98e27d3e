#include "checkpoint/encoder_files.h"

#include <nlohmann/json.hpp>

#include "base/byte_order_mark.h"
#include "base/error.h"
#include "checkpoint/hub/names.h"

namespace tandem {

std::vector<EncoderModule> read_encoder_modules(const Checkpoint& checkpoint) {
  constexpr std::size_t kMostModules = 16;
  const std::optional<Document> document = checkpoint.document(kModulesFile);
  if (!document) return {};
  const Json list = Json::parse(without_byte_order_mark(document->text), nullptr, false);
  if (!list.is_array() || list.empty() || list.size() > kMostModules)
    fail("{} must list from 1 to {} modules", document->origin, kMostModules);
  std::vector<EncoderModule> modules;
  for (const Json& entry : list) {
    const auto text = [&](const char* key) {
      if (!entry.contains(key) || !entry[key].is_string())
        fail("{}: each module must have a {}", document->origin, key);
      return entry[key].get<std::string>();
    };
    const EncoderModule& added = modules.emplace_back(EncoderModule{text("type"), text("path")});
    if (!added.folder.empty() && !is_relative_path(added.folder))
      fail("{}: a module's path must lie within the model's folder", document->origin);
  }
  return modules;
}

}  // namespace tandem
