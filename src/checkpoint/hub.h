#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "checkpoint/tensor_filter.h"

namespace tandem {

// What a folder must hold. kText is all of a model but its weights.
enum class HubContent { kModel, kText, kConfig, kAdapter, kDrafter };

struct HubOptions {
  std::string revision = "main";  // a branch, a tag, a commit or refs/pr/N
  std::string endpoint = "https://huggingface.co";
  std::string token;
  std::filesystem::path cache;      // the folder that holds models--OWNER--NAME
  std::filesystem::path ca_bundle;  // the system's if empty
  bool offline = false;
  HubContent content = HubContent::kModel;
  TensorFilter tensors = any_tensor;  // of a model in shards, only those that hold these come
  // How long a transfer may stay silent before it is tried again.
  std::chrono::seconds stall_timeout{30};
  // How long to wait in all for a hub that says it is busy, before each step forward.
  std::chrono::seconds patience{600};
  // Given the folder with config.json, or a GGUF header, before any weights come. It may throw.
  // It is not called for a local folder, nor when the hub is not reached.
  std::function<void(const std::filesystem::path&)> check_config;

  // Reads the variables that huggingface_hub reads, and its token file.
  static HubOptions from_environment();
};

// Whether a snapshot of safetensors has all that `content` needs.
bool is_complete(const std::filesystem::path& snapshot, HubContent content,
                 const TensorFilter& tensors = any_tensor);

// Returns a local folder or GGUF file with the model: the given one, one of Ollama's, or one in the
// Hugging Face cache, downloaded as far as serving needs it. Medusa heads count as a model.
std::filesystem::path resolve_model(const std::string& id_or_folder, const HubOptions& options);

// How another machine finds the same files.
struct Origin {
  std::string id_or_folder;
  std::string revision = "main";
};

// Of a folder or file that resolve_model has returned.
Origin origin_of(const std::filesystem::path& folder, const HubOptions& options);

}  // namespace tandem
