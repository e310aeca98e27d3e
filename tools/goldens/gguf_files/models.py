"""A tiny model of each family, converted by llama.cpp, and what transformers computes with it.

The configs are those of tests/fixtures/models, with widths that blocks of 32 fit, and without what
GGUF cannot record. The weights are such that Q8_0 holds them exactly.
"""

import runpy
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from goldens.expert_models import EXPERT_MODELS
from goldens.files import MODELS, Json, merge_patch, read_json, rounded, write_json
from goldens.gguf_files import GGUF, hash_floats
from goldens.hybrid_models import FULL, LINEAR
from goldens.layouts import PublishedLayout, write_random_checkpoint
from goldens.loading import load_checkpoint, logprobs_of
from goldens.prompts import prompt_for


@dataclass
class Conversion:
    family: str
    changes: Json = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    adapted: list[str] = field(default_factory=list)


SMALL: Json = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "quantization_config": None,
    "dtype": "bfloat16",
}
HEADS: Json = {"num_attention_heads": 4, "num_key_value_heads": 2}
EXPERTS: Json = {"moe_intermediate_size": 32}
NO_WINDOW: Json = {"layer_types": None, "use_sliding_window": None, "sliding_window": None}
YARN: Json = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}
LATENT: Json = {**EXPERTS, "kv_lora_rank": 32, "qk_nope_head_dim": 32, "n_routed_experts": 8}
HYBRID: Json = {"layer_types": [LINEAR, FULL], "linear_value_head_dim": 16}
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
RECURRENT = ["in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"]

CONVERSIONS = [
    Conversion("llama", HEADS, adapted=PROJECTIONS),
    Conversion("mixtral", {"intermediate_size": 32, "sliding_window": None}),
    Conversion("smollm3", {"layer_types": None, "no_rope_layers": [0, 1]}),
    Conversion("granite", HEADS, ["--fuse-qkv"]),
    Conversion("granitemoe", {"intermediate_size": 32}),
    Conversion("qwen2", HEADS | NO_WINDOW | {"rope_parameters": YARN}),
    Conversion("qwen3", NO_WINDOW | {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}),
    Conversion("qwen3_moe", EXPERTS | {"norm_topk_prob": True, "mlp_only_layers": []}),
    Conversion("qwen3_5", HYBRID, adapted=PROJECTIONS + RECURRENT),
    Conversion("qwen3_5_moe", HYBRID | EXPERTS, ["--fuse-gate-up-exps"]),
    Conversion("deepseek_v2", LATENT | {"rope_scaling": {"mscale": 0.707}}),
    Conversion(
        "deepseek_v3",
        LATENT | {"num_attention_heads": 2, "num_key_value_heads": 2, "num_experts_per_tok": 3},
    ),
]


def layout_of(conversion: Conversion) -> PublishedLayout:
    family = conversion.family
    config = read_json(MODELS / family / "config.json")
    if "text_config" in config:
        config = config["text_config"] | {"architectures": ["Qwen3_5ForCausalLM"]}
    config = merge_patch(merge_patch(config, SMALL), conversion.changes)
    published = {each.name: each for each in EXPERT_MODELS}.get(family, PublishedLayout("", {}))
    return replace(published, name=family, config=config, fp8_names=None)


def on_q8_0_grid(matrix: torch.Tensor) -> torch.Tensor:
    """One scale for all, and the largest level in every 16 of a row and of a column."""
    scale = 2 ** (matrix.float().std() / 40).log2().round()
    levels = (matrix.float() / scale).round().clamp(-127, 127)
    rows, columns = matrix.shape[-2:]
    largest = (torch.arange(rows)[:, None] + torch.arange(columns)) % 16 == 0
    levels = torch.where(largest, torch.where(levels < 0, -127, 127), levels)
    return (levels * scale).to(matrix.dtype)


def run_script(script: Path, *arguments: object) -> None:
    # The converter knows tokenizers by a hash, and ours is GPT-2's with fewer merges.
    with (
        patch("conversion.base.TextModel.get_vocab_base_pre", return_value="gpt-2"),
        patch.object(sys, "argv", [str(each) for each in (script, *arguments)]),
    ):
        runpy.run_path(str(script), run_name="__main__")


def next_logprobs(model: Any, tokens: list[int]) -> list[float]:
    return rounded(logprobs_of(model, tokens)[range(len(tokens) - 1), tokens[1:]])


def adapt(model: Any, targets: list[str]) -> Any:
    adapted = get_peft_model(model, LoraConfig(r=3, lora_alpha=5, target_modules=targets))
    for name, parameter in adapted.named_parameters():
        if "lora_" in name:
            parameter.copy_(0.4 * torch.randn_like(parameter) / parameter.shape[1] ** 0.5)
    return adapted


def write_model(conversion: Conversion, source: Path, folder: Path) -> Json:
    family = conversion.family
    write_random_checkpoint(layout_of(conversion), folder)
    tensors = load_file(folder / "model.safetensors")
    for name, tensor in tensors.items():
        if tensor.ndim > 1 and "conv1d" not in name:
            tensors[name] = on_q8_0_grid(tensor)
    save_file(tensors, folder / "model.safetensors")
    output = ["--outtype", "q8_0", "--outfile", GGUF / f"{family}.gguf"]
    run_script(source / "convert_hf_to_gguf.py", folder, *output, *conversion.flags)

    model = load_checkpoint(folder)
    tokens = prompt_for(model, family, 160)
    golden: Json = {"tokens": tokens, "logprobs": next_logprobs(model, tokens)}
    # transformers does not run these.
    mtp = {name: each for name, each in tensors.items() if name.startswith("mtp.")}
    golden["tensors"] = {name: hash_floats(each.float().numpy()) for name, each in mtp.items()}
    if conversion.adapted:
        adapted = adapt(model, conversion.adapted)
        adapted.save_pretrained(folder / "lora", save_embedding_layers=False)
        output = ["--outtype", "f32", "--outfile", GGUF / f"{family}-lora.gguf"]
        run_script(source / "convert_lora_to_gguf.py", folder / "lora", "--base", folder, *output)
        golden["adapted_logprobs"] = next_logprobs(adapted, tokens)
    return golden


def write_models(source: Path) -> None:
    GGUF.mkdir(exist_ok=True)
    goldens = {}
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for each in CONVERSIONS:
            goldens[each.family] = write_model(each, source, Path(scratch, each.family))
    write_json(GGUF / "goldens.json", goldens)
    split = ["llama-gguf-split", "--split-max-tensors", "20", "--no-tensor-first-split"]
    subprocess.run([*split, GGUF / "llama.gguf", GGUF / "parts"], check=True)
