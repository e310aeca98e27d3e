"""LoRA adapters for the tiny checkpoints, saved by PEFT."""

import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer

from goldens.files import ADAPTERS, Json, read_json, write_config
from goldens.loading import load_model
from goldens.random_weights import uneven_matrix

STRENGTH = 0.4  # an adapter's output, relative to that of the matrix it adapts

ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
MLP = ["gate_proj", "up_proj", "down_proj"]
LINEAR_ATTENTION = ["in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"]
STREAMS = ["input_mix_weight_down", "input_mix_weight_up", "block_inject_weight"]
LAYER_INPUTS = ["per_layer_input_gate", "per_layer_projection", "per_layer_model_projection"]


@dataclass
class Adapter:
    model: str
    name: str
    rank: int
    alpha: int
    targets: list[str] | str
    options: Json = field(default_factory=dict)
    context_length: int | None = None

    @property
    def folder(self) -> Path:
        return ADAPTERS / self.model / self.name


def mlps_named(*names: str) -> list[str]:
    """PEFT takes a bare gate_proj, or a regex that matches one, to include the routed experts."""
    return [f"{name}.{projection}" for name in names for projection in MLP]


DEEPSEEK = ["kv_a_proj_with_mqa", "o_proj", *mlps_named("mlp", "shared_experts")]

# The first key that matches wins. Sorting the keys of alpha_pattern would change the result.
PATTERNS: Json = {
    "rank_pattern": {r"layers\.0\.self_attn\.q_proj": 40, "q_proj": 3, "(gate|up)_proj": 10},
    "alpha_pattern": {"v_proj": 20, r"layers\.2\.self_attn\..*": 4},
    "layers_to_transform": [0, 2],
}

LORA_ADAPTERS = [
    Adapter("llama", "all", 8, 16, ATTENTION + MLP),
    Adapter("llama", "rslora", 4, 12, ["q_proj", "v_proj", "up_proj"], {"use_rslora": True}),
    Adapter("llama", "patterns", 6, 9, ATTENTION + MLP, PATTERNS),
    Adapter("mistral", "all", 5, 8, ATTENTION + MLP),
    Adapter("mistral", "long", 4, 8, ATTENTION, context_length=3000),
    Adapter("mixtral", "all", 5, 8, ATTENTION),
    Adapter("qwen3_moe", "all", 5, 8, ATTENTION + mlps_named("mlp")),
    Adapter("deepseek_v2", "all", 5, 8, ["q_proj", *DEEPSEEK]),
    Adapter("deepseek_v3", "all", 5, 8, ["q_a_proj", "q_b_proj", *DEEPSEEK]),
    Adapter("qwen3_5", "all", 3, 8, ATTENTION + LINEAR_ATTENTION + MLP),
    Adapter(
        "qwen3_5_moe",
        "all",
        3,
        8,
        [*ATTENTION, *LINEAR_ATTENTION, *mlps_named("shared_expert"), "shared_expert_gate"],
    ),
    Adapter("qwen3_next", "all", 3, 8, [*ATTENTION, "in_proj_qkvz", "in_proj_ba", "out_proj"]),
    Adapter("qwen4", "all", 3, 8, [*ATTENTION, *MLP, *STREAMS, "index_qk_proj"]),
    Adapter("qwen4_exp", "all", 3, 8, [*ATTENTION, *LINEAR_ATTENTION, "key_proj", "value_proj"]),
    Adapter("gemma3", "all", 3, 8, r".*language_model.*_proj"),
    Adapter("gemma4", "all", 3, 8, [*ATTENTION, *MLP, *LAYER_INPUTS]),
    Adapter("gemma4_moe", "all", 3, 8, ATTENTION),
    Adapter("gpt_oss", "all", 3, 8, ATTENTION),
    Adapter("glm4_moe", "all", 3, 8, ATTENTION + mlps_named("shared_experts")),
    Adapter("glm4_moe_lite", "all", 3, 8, ["q_a_proj", "q_b_proj", "o_proj"]),
    Adapter("glm_moe_dsa", "all", 3, 8, ["q_a_proj", "q_b_proj", "o_proj"]),
    Adapter("deepseek_v32", "all", 3, 8, ["q_a_proj", "kv_a_proj_with_mqa", "wq_b", "wk"]),
    Adapter("mistral3", "all", 3, 8, r".*language_model.*_proj"),
    Adapter("phi3", "all", 3, 8, ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"]),
    Adapter("granitemoehybrid", "all", 3, 8, [*ATTENTION, "in_proj"]),
    Adapter("granitemoehybrid_dense", "all", 3, 8, ["q_proj", "input_linear", "output_linear"]),
    Adapter("inkling2_loop", "all", 3, 8, ["linear", "sink_proj", "forget_gate_proj"]),
    Adapter("gpt2", "all", 3, 8, ["c_attn", "c_proj", "c_fc"], {"fan_in_fan_out": True}),
]


def tidy_config(adapter: Adapter) -> None:
    path = adapter.folder / "adapter_config.json"
    config = read_json(path) | adapter.options  # PEFT sorts the patterns' keys as it saves
    assert not config["target_parameters"], f"{adapter.folder} adapts routed experts"
    config["base_model_name_or_path"] = adapter.model
    if isinstance(config["target_modules"], list):
        config["target_modules"].sort()
    if adapter.context_length:
        config["context_length"] = adapter.context_length
    write_config(path, config)


def write_adapter(adapter: Adapter) -> None:
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=adapter.rank,
        lora_alpha=adapter.alpha,
        target_modules=adapter.targets,
        **adapter.options,
    )
    model = get_peft_model(load_model(adapter.model), config)
    torch.manual_seed(zlib.crc32(f"{adapter.model}/{adapter.name}".encode()))
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            a, b = layer.lora_A["default"].weight, layer.lora_B["default"].weight
            a.copy_(uneven_matrix(a.shape))
            b.copy_(uneven_matrix(b.shape) * STRENGTH / layer.scaling["default"])
    shutil.rmtree(adapter.folder, ignore_errors=True)
    model.save_pretrained(adapter.folder, save_embedding_layers=False)
    (adapter.folder / "README.md").unlink()
    tidy_config(adapter)
