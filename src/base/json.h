#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

namespace tandem {

// Keeps key order, which templates depend on. Look-up is linear: not for vocabularies.
using Json = nlohmann::ordered_json;

// Reads a configuration file, which must hold an object. Errors name the file.
Json read_json_file(const std::filesystem::path& path);

}  // namespace tandem
