#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tandem {

struct NamedModelPath {
  std::string name;
  std::filesystem::path path;
};

// The checkpoints within `folder`, up to three levels down and in the order of their paths. One of
// safetensors is named by its path from there. A GGUF file is named by itself, without its ending,
// or by its path if another has that name.
std::vector<NamedModelPath> list_model_folder(const std::filesystem::path& folder);

}  // namespace tandem
