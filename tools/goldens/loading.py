"""Loads a tiny checkpoint into transformers at f32, from the files that Tandem reads."""

import re
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from goldens import fp4, fp8
from goldens.files import MODELS, Json, Tensors, merge_patch, read_json, write_config

PERCEPTION = r"visual|vision|audio|multi_modal"


def load_tensors(checkpoint: Path) -> Tensors:
    stored: Tensors = {}
    for shard in checkpoint.glob("*.safetensors"):
        stored |= load_file(shard)
    return fp4.without_mxfp4(fp8.dequantize(stored))


def load_model(name: str, config_patch: Json | None = None) -> Any:
    return load_checkpoint(MODELS / name, config_patch)


def load_checkpoint(checkpoint: Path, config_patch: Json | None = None) -> Any:
    config = merge_patch(read_json(checkpoint / "config.json"), config_patch or {})
    config.pop("quantization_config", None)
    loader = AutoModelForImageTextToText if "text_config" in config else AutoModelForCausalLM
    with tempfile.TemporaryDirectory() as folder:
        write_config(Path(folder, "config.json"), config)
        save_file(load_tensors(checkpoint), Path(folder, "model.safetensors"))
        model, report = loader.from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="eager",
            experts_implementation="eager",
            output_loading_info=True,
        )
    missing = [key for key in report["missing_keys"] if not re.search(PERCEPTION, key)]
    assert not missing, f"{checkpoint.name} lacks {missing}"
    return model


def logprobs_of(model: Any, tokens: list[int]) -> torch.Tensor:
    return model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)
