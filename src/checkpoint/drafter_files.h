#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "checkpoint/safetensors.h"

namespace tandem {

inline constexpr const char* kMedusaFile = "medusa_lm_head.safetensors";
inline constexpr const char* kMedusaPickle = "medusa_lm_head.pt";
// Of the heads' tensors, in a checkpoint that may hold the whole model too.
inline constexpr const char* kMedusaPrefix = "medusa_head.";

// Throws an Error that says how to convert the pickle `from` into the file `to`.
[[noreturn]] void refuse_pickled_drafter(const std::string& where, const std::string& from,
                                         const std::string& to);
Safetensors open_drafter_weights(const std::filesystem::path& folder);

struct MedusaFolder {
  std::optional<std::string> base_model;  // nothing if the folder holds that too
};

// Nothing unless the folder's config.json tells of Medusa heads.
std::optional<MedusaFolder> read_medusa_folder(const std::filesystem::path& folder);

}  // namespace tandem
