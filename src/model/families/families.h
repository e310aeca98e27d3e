#pragma once

// Every family, by its config's `model_type`. Each one's file reads the config and says which
// layers it has.

#include <string_view>

#include "checkpoint/config.h"
#include "model/spec.h"

namespace tandem {

using ReadFamily = ModelSpec(Config& config, const SpecOptions& options);

ReadFamily read_llama, read_mistral, read_ministral, read_ministral3, read_mistral3, read_mixtral,
    read_qwen2, read_qwen3, read_qwen3_moe, read_qwen3_5, read_qwen3_5_moe, read_qwen3_next,
    read_qwen4, read_qwen4_moe, read_deepseek_v2, read_deepseek_v3, read_deepseek_v32,
    read_glm4_moe, read_glm4_moe_lite, read_glm_moe_dsa, read_smollm3, read_granite,
    read_granitemoe, read_granitemoehybrid, read_gemma3, read_gemma4, read_gemma4_unified,
    read_gpt_oss, read_phi3, read_inkling2_loop, read_gpt2, read_gemma3_multimodal;

struct Family {
  std::string_view model_type;
  ReadFamily* read;
  bool multimodal = false;  // its language model's keys may lie in `text_config`
};

inline constexpr Family kKnownFamilies[] = {
    {"llama", read_llama},
    {"mistral", read_mistral},
    {"ministral", read_ministral},
    {"ministral3", read_ministral3},
    {"mistral3", read_mistral3, true},
    {"mixtral", read_mixtral},
    {"qwen2", read_qwen2},
    {"qwen3", read_qwen3},
    {"qwen3_moe", read_qwen3_moe},
    {"qwen3_next", read_qwen3_next},
    {"qwen3_5", read_qwen3_5, true},
    {"qwen3_5_text", read_qwen3_5},
    {"qwen3_5_moe", read_qwen3_5_moe, true},
    {"qwen3_5_moe_text", read_qwen3_5_moe},
    {"qwen4", read_qwen4, true},
    {"qwen4_text", read_qwen4},
    {"qwen4_moe", read_qwen4_moe, true},
    {"qwen4_moe_text", read_qwen4_moe},
    {"qwen4_exp", read_qwen4_moe, true},
    {"qwen4_exp_text", read_qwen4_moe},
    {"deepseek_v2", read_deepseek_v2},
    {"deepseek_v3", read_deepseek_v3},
    {"deepseek_v32", read_deepseek_v32},
    {"kimi_k2", read_deepseek_v3},
    {"kimi_k25", read_deepseek_v3, true},
    {"glm4_moe", read_glm4_moe},
    {"glm4_moe_lite", read_glm4_moe_lite},
    {"glm_moe_dsa", read_glm_moe_dsa},
    {"smollm3", read_smollm3},
    {"granite", read_granite},
    {"granitemoe", read_granitemoe},
    {"granitemoehybrid", read_granitemoehybrid},
    {"gemma3", read_gemma3_multimodal, true},
    {"gemma3_text", read_gemma3},
    {"gemma4", read_gemma4, true},
    {"gemma4_text", read_gemma4},
    {"gemma4_unified", read_gemma4_unified, true},
    {"gemma4_unified_text", read_gemma4_unified},
    {"gpt_oss", read_gpt_oss},
    {"phi3", read_phi3},
    {"inkling2_loop", read_inkling2_loop, true},
    {"inkling2_loop_text", read_inkling2_loop},
    {"gpt2", read_gpt2},
};

}  // namespace tandem
