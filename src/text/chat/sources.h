#pragma once

#include <filesystem>
#include <optional>

#include "checkpoint/checkpoint.h"
#include "text/tokenizer.h"

namespace tandem::chat {

struct Sources {
  std::optional<Document> standard;
  std::optional<Document> tool_use;  // some checkpoints have another for requests with tools
};

// Looks in `override_file`, chat_template.jinja, chat_template.json and tokenizer_config.json, and
// takes the first that has a template. A tokenizer from tekken.json may stand in for them.
Sources find_sources(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
                     const std::optional<std::filesystem::path>& override_file);

}  // namespace tandem::chat
