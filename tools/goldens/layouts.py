"""Writes checkpoints in the layouts of published models, which save_pretrained cannot all give."""

import re
import shutil
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

from goldens import fp8
from goldens.files import Json, Tensors, write_config
from goldens.random_weights import random_weight
from goldens.tokenizer import write_tokenizer


@dataclass
class PublishedLayout:
    name: str
    config: Json
    split_experts_into: tuple[str, str, str] | None = None  # gate, up, down
    renames: dict[str, str] = field(default_factory=dict)
    fp8_names: str | None = None
    unused_tensors: dict[str, list[int]] = field(default_factory=dict)


def random_tensors(text_config: Json) -> Tensors:
    # A copy, because transformers edits the RoPE keys in place.
    config = AutoConfig.for_model(**deepcopy(text_config))
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    torch.manual_seed(0)
    tensors = {}
    for name, tensor in model.state_dict().items():
        if name != "lm_head.weight" or not config.tie_word_embeddings:
            weight = random_weight(name, tensor.shape, config.model_type.startswith("qwen3_5"))
            tensors[name] = weight if "e_score_correction_bias" in name else weight.bfloat16()
    return tensors


def split_experts(fused: Tensors, projections: tuple[str, str, str]) -> Tensors:
    tensors = dict(fused)
    for prefix in [name.removesuffix("gate_up_proj") for name in fused if "gate_up_proj" in name]:
        gate, up = tensors.pop(prefix + "gate_up_proj").chunk(2, dim=1)
        down = tensors.pop(prefix + "down_proj")
        for projection, experts in zip(projections, [gate, up, down], strict=True):
            for index, matrix in enumerate(experts):
                tensors[f"{prefix}{index}.{projection}.weight"] = matrix.clone()
    return tensors


def write_published_layout(layout: PublishedLayout, folder: Path) -> None:
    config = dict(layout.config)
    tensors = random_tensors(config.get("text_config", config))
    if layout.split_experts_into:
        tensors = split_experts(tensors, layout.split_experts_into)
    for old, new in layout.renames.items():
        tensors = {re.sub(old, new, name): tensor for name, tensor in tensors.items()}
    if layout.fp8_names:
        tensors = fp8.quantize(tensors, layout.fp8_names)
        config["quantization_config"] = fp8.FP8_CONFIG
    for name, shape in layout.unused_tensors.items():
        tensors[name] = torch.randn(shape).bfloat16()

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    write_config(folder / "config.json", dict(sorted(config.items())))
    if "eos_token_id" in config:
        write_config(folder / "generation_config.json", {"eos_token_id": config["eos_token_id"]})
    write_tokenizer(folder)
