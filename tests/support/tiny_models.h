#pragma once

#include <array>
#include <filesystem>
#include <string>

#include "kernels/layout.h"

namespace tandem {

inline constexpr std::array kFamilies = {"llama", "mistral", "qwen2", "qwen3"};
inline constexpr std::array kPrecisions = {Precision::kF32, Precision::kBf16, Precision::kInt8,
                                           Precision::kInt4};

inline std::filesystem::path tiny_model(const std::string& family) {
  return std::filesystem::path(TANDEM_FIXTURES) / "models" / family;
}

}  // namespace tandem
