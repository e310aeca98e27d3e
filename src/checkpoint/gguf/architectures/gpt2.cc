#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {

void describe_gpt2(ConfigMaker& file) {
  file["model_type"] = "gpt2";
  file["vocab_size"] = file.files().find("token_embd.weight")->rows;
  file["n_embd"] = file.required("embedding_length");
  file["n_layer"] = file.layers();
  file["n_head"] = file.required("attention.head_count");
  file["layer_norm_epsilon"] = file.required_number("attention.layer_norm_epsilon");
  file["tie_word_embeddings"] = file.files().find("output.weight") == nullptr;
  // The converter guesses these two.
  const auto rows_of = [&](std::string_view tensor, std::string_view key) -> std::int64_t {
    const Tensor* found = file.files().find(tensor);
    return found != nullptr ? found->rows : file.required(key);
  };
  file["n_positions"] = rows_of("position_embd.weight", "context_length");
  file["n_inner"] = rows_of("blk.0.ffn_up.weight", "feed_forward_length");
}

void name_gpt2(ModuleNames& names, Config& /*config*/) {
  // Blocks run along the inputs, so these stay as the converter has turned them.
  const auto linear = [](std::string name) {
    return Module{.name = std::move(name), .weight = ".weight_by_output"};
  };
  names.layer_prefix = "transformer.h.";
  names.outside["token_embd"] = {{"transformer.wte"}};
  names.outside["position_embd"] = {{"transformer.wpe"}};
  names.outside["output_norm"] = {{"transformer.ln_f"}};
  names.in_layers = {{"attn_norm", {{"ln_1"}}},
                     {"attn_qkv", {linear("attn.c_attn")}},
                     {"attn_output", {linear("attn.c_proj")}},
                     {"ffn_norm", {{"ln_2"}}},
                     {"ffn_up", {linear("mlp.c_fc")}},
                     {"ffn_down", {linear("mlp.c_proj")}}};
}

}  // namespace tandem::gguf
