#pragma once

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "ops/formats.h"

namespace tandem {

// Slow tests take every second or fourth. So each of the first four has a window in all layers, and
// each of the next four a recurrent state.
inline constexpr std::array kFamilies = {
    "mistral",      "mixtral",       "phi3",          "mistral3",
    "qwen3_5",      "qwen3_5_moe",   "qwen3_next",    "granitemoehybrid",
    "deepseek_v32", "glm_moe_dsa",   "qwen4",         "qwen4_exp",
    "gemma4",       "gemma4_moe",    "gpt_oss",       "inkling2_loop",
    "llama",        "qwen2",         "qwen3",         "qwen3_moe",
    "deepseek_v2",  "deepseek_v3",   "smollm3",       "granite",
    "granitemoe",   "llama_heads32", "gemma3",        "gemma4_unified",
    "gpt_oss_bf16", "glm4_moe",      "glm4_moe_lite", "granitemoehybrid_dense",
    "gpt2"};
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
