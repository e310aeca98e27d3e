#include <cmath>

#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {
namespace {

// Those without key heads.
void add_mamba_layers(ConfigMaker& file) {
  std::vector<bool> attends = file.flags_by_layer("attention.head_count_kv");
  attends.resize(file.layers(),
                 file.count("attention.head_count_kv") > 0 || !file.has("ssm.state_size"));
  file.add_layer_types(attends, "attention", "mamba");
  if (std::ranges::count(attends, false) == 0) return;
  const std::int64_t inner = file.required("ssm.inner_size");
  if (inner % file.required("embedding_length") != 0)
    file.refuse("ssm.inner_size", "it must be a multiple of embedding_length");
  file["mamba_expand"] = inner / file.required("embedding_length");
  file["mamba_n_heads"] = file.required("ssm.time_step_rank");
  file["mamba_d_head"] = inner / file.required("ssm.time_step_rank");
  file["mamba_n_groups"] = file.required("ssm.group_count");
  file["mamba_d_state"] = file.required("ssm.state_size");
  file["mamba_d_conv"] = file.required("ssm.conv_kernel");
  const auto first = std::ranges::find(attends, false) - attends.begin();
  file["mamba_conv_bias"] = file.has_tensor(first, "ssm_conv1d.bias");
  file["mamba_proj_bias"] = file.has_tensor(first, "ssm_in.bias");
}

void describe_granite4(ConfigMaker& file, bool rotates) {
  file["model_type"] = "granitemoehybrid";
  file["position_embedding_type"] = rotates ? "rope" : "nope";
  file["num_local_experts"] = file.count("expert_count");
  file.erase({"num_experts"});
  file["shared_intermediate_size"] =
      file.count("expert_shared_feed_forward_length", file.required("feed_forward_length"));
  add_mamba_layers(file);
}

void name_granite4(ModuleNames& names, Config& config) {
  const bool has_experts = config.integer("num_local_experts", 0).value_or(8) > 0;
  for (const std::string part : {"gate", "up", "down"}) {
    names.in_layers["ffn_" + part + (has_experts ? "_shexp" : "")] = {
        {"shared_mlp." + (part == "down" ? "output_linear" : part + "_proj")}};
  }
  names.name_experts("block_sparse_moe.", config.integer("intermediate_size").value_or(0));
  ModuleNames::Table& table = names.in_layers;
  table["ffn_gate_inp"] = {{"block_sparse_moe.router.layer"}};
  table["ssm_in"] = {{"mamba.in_proj"}};
  table["ssm_conv1d"] = {{"mamba.conv1d"}};
  table["ssm_dt"] = {Module::parameter("mamba.dt_bias")};
  table["ssm_a"] = {Module::parameter("mamba.A_log", View::kNegatedExp)};
  table["ssm_d"] = {Module::parameter("mamba.D")};
  table["ssm_norm"] = {{"mamba.norm"}};
  table["ssm_out"] = {{"mamba.out_proj"}};
  for (const char* name : {"ssm_a", "ssm_d", "ssm_norm"})
    table[name].front().form = Module::kUnflattened;
}

}  // namespace

// Granite 4 without Mamba layers is converted to the older architectures.
void describe_granite(ConfigMaker& file) {
  file.add_decoder();
  file["model_type"] = file.has_experts() ? "granitemoe" : "granite";
  file["embedding_multiplier"] = file.number("embedding_scale").value_or(1);
  file["residual_multiplier"] = file.number("residual_scale").value_or(1);
  file["logits_scaling"] = file.number("logit_scale").value_or(1);
  file["attention_multiplier"] =
      file.number("attention.scale").value_or(1 / std::sqrt(file.head_size()));
  file.add_whole_head_rope();
  // The converter uses this key as RoPE's switch.
  const bool rotates = file.flag("rope.scaling.finetuned").value_or(true);
  if (!rotates || file.has_tensor(0, "ffn_down_shexp.weight") ||
      file.files().metadata().text("general.architecture") == "granitehybrid") {
    describe_granite4(file, rotates);
  }
}

void name_granite(ModuleNames& names, Config& config) {
  name_llama(names, config);
  names.in_layers["ffn_gate_inp"] = {{"mlp.router.layer"}};
  if (config.text("model_type") == "granitemoehybrid") name_granite4(names, config);
}

}  // namespace tandem::gguf
