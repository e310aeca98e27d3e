#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace tandem {

// Keeps key order, which templates depend on. Look-up is linear: not for vocabularies.
using Json = nlohmann::ordered_json;

// `origin` names the text in errors.
Json parse_json_object(std::string_view text, std::string_view origin);
// Reads a configuration file, which must hold an object. Errors name the file.
Json read_json_file(const std::filesystem::path& path);

}  // namespace tandem
