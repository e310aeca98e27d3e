#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {

void describe_gpt_oss(ConfigMaker& file) {
  file.add_decoder();
  file["model_type"] = "gpt_oss";
  file["intermediate_size"] = file.expert_size();
  file["sliding_window"] = file.required("attention.sliding_window");
  Json& rope = file.add_rope(file.head_size(), "yarn");
  // Older files do not say so, but no gpt-oss rounds the ends of YaRN's ramp.
  if (rope["rope_type"] == "yarn") rope.emplace("truncate", false);
}

void name_gpt_oss(ModuleNames& names, Config& /*config*/) {
  ModuleNames::Table& table = names.in_layers;
  table["attn_sinks"] = {Module::parameter("self_attn.sinks")};
  table["ffn_gate_inp"] = {{"mlp.router"}};
  // These two are Ollama's. Its first files keep gate and up as the model has them, in turns.
  table["attn_out"] = table["attn_output"];
  for (Module& half : table["ffn_gate_up_exps"]) half.turn = 1;
}

}  // namespace tandem::gguf
