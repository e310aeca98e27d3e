#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/downloads.h"

namespace tandem {

// The GGUF file of a model that Ollama has pulled on this machine, such as qwen3:4b, qwen3, or
// owner/name:tag. A plain owner/name is left to the hub.
std::optional<std::filesystem::path> find_in_ollama_store(const std::string& name);
// Those that it finds, in the order of their names.
std::vector<Download> list_ollama_models();

}  // namespace tandem
