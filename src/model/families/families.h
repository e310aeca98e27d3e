#pragma once

// Every family, by its config's `model_type`. Each one's file reads the config and says which
// layers it has.

#include <string_view>

#include "checkpoint/config.h"
#include "model/spec.h"

namespace tandem {

using ReadFamily = ModelSpec(Config& config, const SpecOptions& options);

ReadFamily read_llama, read_mistral, read_mixtral, read_qwen2, read_qwen3, read_qwen3_moe,
    read_qwen3_5, read_qwen3_5_moe, read_deepseek_v2, read_deepseek_v3, read_smollm3, read_granite,
    read_granitemoe;

struct Family {
  std::string_view model_type;
  ReadFamily* read;
  bool multimodal = false;  // its language model's keys may lie in `text_config`
};

inline constexpr Family kKnownFamilies[] = {
    {"llama", read_llama},
    {"mistral", read_mistral},
    {"mixtral", read_mixtral},
    {"qwen2", read_qwen2},
    {"qwen3", read_qwen3},
    {"qwen3_moe", read_qwen3_moe},
    {"qwen3_5", read_qwen3_5, true},
    {"qwen3_5_text", read_qwen3_5},
    {"qwen3_5_moe", read_qwen3_5_moe, true},
    {"qwen3_5_moe_text", read_qwen3_5_moe},
    {"deepseek_v2", read_deepseek_v2},
    {"deepseek_v3", read_deepseek_v3},
    {"smollm3", read_smollm3},
    {"granite", read_granite},
    {"granitemoe", read_granitemoe},
};

}  // namespace tandem
