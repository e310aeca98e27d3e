"""Writes checkpoints in the layouts of published models, which save_pretrained cannot all give."""

import re
import shutil
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

from goldens import fp8
from goldens.expert_layouts import split_experts
from goldens.files import Json, Shapes, Tensors, shapes_of, write_config
from goldens.mtp_layouts import has_mtp, mtp_shapes, published_mtp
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

    @property
    def text_config(self) -> Json:
        return dict(self.config.get("text_config", self.config))


def new_model(text_config: Json) -> Any:
    # A copy, because transformers edits the RoPE keys in place.
    config = AutoConfig.for_model(**deepcopy(text_config))
    return AutoModelForCausalLM.from_config(
        config, dtype=torch.float32, experts_implementation="eager"
    )


def random_tensors(model: Any, shapes: Shapes) -> Tensors:
    zero_centred_norms = model.config.model_type.startswith("qwen3_5")
    return {name: random_weight(name, shape, zero_centred_norms) for name, shape in shapes.items()}


def stored_tensors(model: Any) -> Tensors:
    tensors = dict(model.state_dict())
    if model.config.tie_word_embeddings:
        del tensors["lm_head.weight"]
    return tensors


def in_bf16(tensors: Tensors) -> Tensors:
    return {
        name: tensor.detach() if "e_score_correction_bias" in name else tensor.bfloat16()
        for name, tensor in tensors.items()
    }


def write_random_checkpoint(layout: PublishedLayout, folder: Path) -> None:
    with torch.device("meta"):
        model = new_model(layout.text_config)
    torch.manual_seed(0)
    tensors = random_tensors(model, shapes_of(stored_tensors(model)))
    unused = {name: torch.randn(shape) for name, shape in layout.unused_tensors.items()}
    if has_mtp(layout.text_config):
        mtp = random_tensors(model, mtp_shapes(model))
        tensors |= published_mtp(model.config, mtp, tensors)
    write_checkpoint(layout, tensors, folder, unused)


def write_checkpoint(
    layout: PublishedLayout, weights: Tensors, folder: Path, unused: Tensors | None = None
) -> None:
    config = dict(layout.config)
    tensors = in_bf16(weights)
    if layout.split_experts_into:
        tensors = split_experts(tensors, layout.split_experts_into)
    for old, new in layout.renames.items():
        tensors = {re.sub(old, new, name): tensor for name, tensor in tensors.items()}
    if layout.fp8_names:
        tensors = fp8.quantize(tensors, layout.fp8_names)
        config["quantization_config"] = fp8.FP8_CONFIG
    tensors |= in_bf16(unused or {})

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    write_config(folder / "config.json", dict(sorted(config.items())))
    if "eos_token_id" in config:
        write_config(folder / "generation_config.json", {"eos_token_id": config["eos_token_id"]})
    write_tokenizer(folder)
