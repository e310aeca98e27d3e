#pragma once

// What the names of GGUF files say: which belong together, and which one is meant.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::gguf {

// A file whose name has this appended holds only the header of one on the hub.
inline constexpr std::string_view kHeaderSuffix = ".header";

bool is_header_only(const std::filesystem::path& file);

// All of NAME-00001-of-00003.gguf and its like, given any. For another name, only itself.
std::vector<std::string> list_parts(const std::string& name);

// Of these files, those that are a model or its first part.
std::vector<std::string> list_models(const std::vector<std::string>& names);

// The one of `models` that a tag such as Q4_K_M names, or that has it as its whole name. Without a
// tag: Q4_K_M, else Q8_0, else the first.
std::optional<std::string> choose_by_tag(const std::vector<std::string>& models,
                                         std::string_view tag);

// `path` if it is a GGUF file, or the one in a folder that has no safetensors. Of a model in parts,
// the first. Throws if the folder has several.
std::optional<std::filesystem::path> find_file(const std::filesystem::path& path);

}  // namespace tandem::gguf
