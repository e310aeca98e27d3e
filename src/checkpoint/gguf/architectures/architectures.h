#pragma once

// Every architecture. The files beside this one undo what llama.cpp's and Ollama's converters did.

#include "checkpoint/gguf/architecture.h"

namespace tandem::gguf {

DescribeModel describe_llama, describe_mistral3, describe_smollm3, describe_granite, describe_qwen2,
    describe_qwen3, describe_qwen3_next, describe_qwen35, describe_qwen4, describe_deepseek,
    describe_deepseek32, describe_glm_dsa, describe_glm4_moe, describe_ollama_glm, describe_gemma3,
    describe_gemma4, describe_gpt_oss, describe_phi3, describe_gpt2, describe_inkling;

NameModules name_llama, name_granite, name_qwen3_next, name_qwen35, name_qwen4, name_deepseek,
    name_gemma3, name_gemma4, name_gpt_oss, name_phi3, name_gpt2, name_inkling;

inline void name_nothing_more(ModuleNames& /*names*/, Config& /*config*/) {}

inline constexpr Architecture kArchitectures[] = {
    {"llama", "llama mistral mixtral mistral3 ", describe_llama, name_llama},
    {"mistral3", "mistral3 ministral3 mistral llama ", describe_mistral3, name_llama},
    {"smollm3", "smollm3 ", describe_smollm3, name_llama},
    {"granite", "granite granitemoe granitemoehybrid ", describe_granite, name_granite},
    {"granitemoe", "granite granitemoe granitemoehybrid ", describe_granite, name_granite},
    {"granitehybrid", "granitemoehybrid ", describe_granite, name_granite},
    {"qwen2", "qwen2 ", describe_qwen2, name_nothing_more},
    {"qwen3", "qwen3 qwen3_moe ", describe_qwen3, name_nothing_more},
    {"qwen3moe", "qwen3 qwen3_moe ", describe_qwen3, name_nothing_more},
    {"qwen3next", "qwen3_next ", describe_qwen3_next, name_qwen3_next},
    {"qwen35", "qwen3_5 qwen3_5_moe ", describe_qwen35, name_qwen35},
    {"qwen35moe", "qwen3_5 qwen3_5_moe ", describe_qwen35, name_qwen35},
    {"qwen4exp", "qwen4_exp qwen4_moe ", describe_qwen4, name_qwen4},
    {"deepseek2", "deepseek_v2 deepseek_v3 kimi_k2 kimi_k25 glm4_moe_lite ", describe_deepseek,
     name_deepseek},
    {"deepseek32", "deepseek_v32 ", describe_deepseek32, name_deepseek},
    {"glm4moe", "glm4_moe ", describe_glm4_moe, name_nothing_more},
    {"glm4moelite", "glm4_moe_lite deepseek_v3 ", describe_ollama_glm, name_deepseek},
    {"glm-dsa", "glm_moe_dsa ", describe_glm_dsa, name_deepseek},
    {"gemma3", "gemma3 ", describe_gemma3, name_gemma3},
    {"gemma4", "gemma4 gemma4_unified ", describe_gemma4, name_gemma4},
    {"gpt-oss", "gpt_oss ", describe_gpt_oss, name_gpt_oss},
    {"gptoss", "gpt_oss ", describe_gpt_oss, name_gpt_oss},
    {"phi3", "phi3 ", describe_phi3, name_phi3},
    {"inkling2_loop", "inkling2_loop ", describe_inkling, name_inkling},
    {"gpt2", "gpt2 ", describe_gpt2, name_gpt2},
};

}  // namespace tandem::gguf
