#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace tandem {

Json read_json_file(const std::filesystem::path& path) {
  Json json;
  try {
    json = Json::parse(read_file(path));
  } catch (const Json::exception& error) {
    fail("{} is not valid JSON in UTF-8: {}. Correct it, or download it again", path.string(),
         error.what());
  }
  if (!json.is_object())
    fail("{} must hold a JSON object. Correct it, or download it again", path.string());
  return json;
}

}  // namespace tandem
