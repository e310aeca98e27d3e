#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tandem::chat {

struct Source {
  std::string text;
  std::filesystem::path file;  // for error messages
};

struct Sources {
  std::optional<Source> standard;
  std::optional<Source> tool_use;  // some checkpoints have another for requests with tools
};

// Looks in `override_file`, chat_template.jinja, chat_template.json and tokenizer_config.json, and
// takes the first that has a template.
Sources find_sources(const std::filesystem::path& folder,
                     const std::optional<std::filesystem::path>& override_file);

}  // namespace tandem::chat
