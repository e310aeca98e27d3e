#pragma once

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "ops/formats.h"

namespace tandem {

inline constexpr std::array kFamilies = {
    "llama",       "mistral", "qwen2",       "qwen3",   "mixtral", "qwen3_moe",  "deepseek_v2",
    "deepseek_v3", "qwen3_5", "qwen3_5_moe", "smollm3", "granite", "granitemoe", "llama_heads32"};
inline constexpr std::array kPrecisions = {Precision::kF32, Precision::kBf16, Precision::kInt8,
                                           Precision::kInt4};
inline constexpr std::array kWeightFormats = {WeightFormat::kF32, WeightFormat::kBf16,
                                              WeightFormat::kInt8, WeightFormat::kInt4};

// The variable is for test programs that have been carried to another machine.
inline std::filesystem::path fixtures() {
  const char* moved = std::getenv("TANDEM_FIXTURES");
  return moved != nullptr ? moved : TANDEM_FIXTURES;
}

inline std::filesystem::path tiny_model(const std::string& family) {
  return fixtures() / "models" / family;
}

inline std::filesystem::path tiny_adapters(const std::string& family) {
  return fixtures() / "adapters" / family;
}

}  // namespace tandem
