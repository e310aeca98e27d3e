#pragma once

// The files by which sentence-transformers describes what follows a model's last layer.

#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace tandem {

inline constexpr const char* kModulesFile = "modules.json";
inline constexpr const char* kTextSettingsFile = "sentence_bert_config.json";
inline constexpr const char* kPromptsFile = "config_sentence_transformers.json";

struct EncoderModule {
  std::string type;    // such as "sentence_transformers.models.Pooling"
  std::string folder;  // within the checkpoint's, which it cannot leave; empty for that itself
};

// Empty without a modules.json.
std::vector<EncoderModule> read_encoder_modules(const Checkpoint& checkpoint);

}  // namespace tandem
