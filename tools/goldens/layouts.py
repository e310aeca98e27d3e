"""Writes checkpoints in the layouts of published models, which save_pretrained cannot all give."""

import re
import shutil
import tempfile
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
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
    as_saved: bool = False  # save_pretrained names and arranges the tensors, before all the above
    mtp: bool = False  # although its config does not say so
    edit: Callable[[Tensors], Tensors] | None = None  # after all the above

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
    zero_centred_norms = model.config.model_type.startswith(
        ("qwen3_5", "qwen3_next", "qwen4", "gemma3")
    )
    return {name: random_weight(name, shape, zero_centred_norms) for name, shape in shapes.items()}


def stored_tensors(model: Any) -> Tensors:
    tensors = dict(model.state_dict())
    if getattr(model.config, "tie_word_embeddings", False):
        del tensors["lm_head.weight"]
    return tensors


def is_rounded(name: str, tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and "e_score_correction_bias" not in name


def as_saved(model: Any, tensors: Tensors) -> Tensors:
    model.load_state_dict(tensors, strict=False)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        return dict(load_file(Path(folder, "model.safetensors")))


def in_bf16(tensors: Tensors) -> Tensors:
    return {
        name: tensor.bfloat16() if is_rounded(name, tensor) else tensor.detach()
        for name, tensor in tensors.items()
    }


def write_random_checkpoint(layout: PublishedLayout, folder: Path) -> None:
    with torch.device("cpu" if layout.as_saved else "meta"):
        model = new_model(layout.text_config)
    torch.manual_seed(0)
    floats = {
        name: each for name, each in stored_tensors(model).items() if each.is_floating_point()
    }
    tensors = random_tensors(model, shapes_of(floats))
    unused = {name: torch.randn(shape) for name, shape in layout.unused_tensors.items()}
    if layout.as_saved:
        tensors = as_saved(model, tensors)
    if layout.mtp or has_mtp(layout.text_config):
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
    if layout.edit:
        tensors = layout.edit(tensors)

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    write_config(folder / "config.json", dict(sorted(config.items())))
    if "eos_token_id" in config:
        write_config(folder / "generation_config.json", {"eos_token_id": config["eos_token_id"]})
    write_tokenizer(folder)
