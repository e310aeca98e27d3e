#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tandem {

// The GGUF file of a model that Ollama has pulled on this machine, such as qwen3:4b, qwen3, or
// owner/name:tag. A plain owner/name is left to the hub.
std::optional<std::filesystem::path> find_in_ollama_store(const std::string& name);

}  // namespace tandem
