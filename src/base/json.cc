#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace tandem {

Json parse_json_object(std::string_view text, std::string_view origin) {
  Json json;
  try {
    json = Json::parse(text);
  } catch (const Json::exception& error) {
    fail("{} is not valid JSON in UTF-8: {}. Correct it, or download it again", origin,
         error.what());
  }
  if (!json.is_object())
    fail("{} must hold a JSON object. Correct it, or download it again", origin);
  return json;
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json_object(read_file(path), path.string());
}

}  // namespace tandem
