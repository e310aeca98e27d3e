"""A tiny model of each family, converted by llama.cpp, and what transformers computes with it.

The weights are such that Q8_0 holds them exactly.
"""

import re
import runpy
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from goldens.files import Json, read_json, rounded, write_json
from goldens.gguf_files import GGUF, hash_floats
from goldens.gguf_files.conversions import CONVERSIONS, Conversion, layout_of
from goldens.layouts import write_random_checkpoint
from goldens.loading import load_checkpoint, logprobs_of
from goldens.prompts import prompt_for
from goldens.tokenizer import VOCAB_SIZE

# The converter's classes that insist on their family's tokenizer.
WITH_OWN_TOKENIZERS = ["gemma.Gemma4Model", "phi.Phi3MiniModel", "deepseek.DeepseekV32Model"]
WITH_OWN_TOKENIZERS += [f"glm.{name}Model" for name in ("Glm4Moe", "Glm4MoeLite", "GlmMoeDsa")]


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
        patch.dict("gguf.TensorNameMap.block_mappings_cfg"),  # each architecture overwrites some
        ExitStack() as patches,
    ):
        for name in WITH_OWN_TOKENIZERS:
            patches.enter_context(
                patch(f"conversion.{name}.set_vocab", lambda model: model._set_vocab_gpt2())
            )
        runpy.run_path(str(script), run_name="__main__")


def next_logprobs(model: Any, tokens: list[int]) -> list[float]:
    return rounded(logprobs_of(model, tokens)[range(len(tokens) - 1), tokens[1:]])


def adapt(model: Any, targets: list[str]) -> Any:
    adapted = get_peft_model(model, LoraConfig(r=3, lora_alpha=5, target_modules=targets))
    for name, parameter in adapted.named_parameters():
        if "lora_" in name:
            parameter.copy_(0.4 * torch.randn_like(parameter) / parameter.shape[1] ** 0.5)
    return adapted


def fill_vocabulary(folder: Path) -> None:
    """Gemma's converter drops the embedding's rows that have no token."""
    tokenizer = read_json(folder / "tokenizer.json")
    vocab = tokenizer["model"]["vocab"]
    vocab |= {f"pad{index}": index for index in range(len(vocab), VOCAB_SIZE)}
    write_json(folder / "tokenizer.json", tokenizer)


def write_model(conversion: Conversion, source: Path, folder: Path) -> Json:
    family = conversion.family
    write_random_checkpoint(layout_of(conversion), folder)
    tensors = load_file(folder / "model.safetensors")
    for name, tensor in tensors.items():
        if (
            tensor.ndim > 1
            and tensor.is_floating_point()
            and not re.search("conv(?!.*_proj)|_bias|clip", name)
        ):
            tensors[name] = on_q8_0_grid(tensor)
    save_file(tensors, folder / "model.safetensors")
    if family.startswith("gemma"):
        fill_vocabulary(folder)
    output = ["--outtype", "q8_0", "--outfile", GGUF / f"{family}.gguf"]
    run_script(source / "convert_hf_to_gguf.py", folder, *output, *conversion.flags)

    model = load_checkpoint(folder)
    tokens = prompt_for(model, family, 160)
    golden: Json = {"tokens": tokens, "logprobs": next_logprobs(model, tokens)}
    # transformers does not run these.
    mtp = {name: each for name, each in tensors.items() if name.startswith("mtp.")}
    mtp = {name: each for name, each in mtp.items() if "index_qk_proj" not in name}  # it is split
    golden["tensors"] = {name: hash_floats(each.float().numpy()) for name, each in mtp.items()}
    if conversion.adapted:
        adapted = adapt(model, conversion.adapted)
        adapted.save_pretrained(folder / "lora", save_embedding_layers=False)
        output = ["--outtype", "f32", "--outfile", GGUF / f"{family}-lora.gguf"]
        run_script(source / "convert_lora_to_gguf.py", folder / "lora", "--base", folder, *output)
        golden["adapted_logprobs"] = next_logprobs(adapted, tokens)
    return golden


def write_models(source: Path, families: list[str] | None) -> None:
    GGUF.mkdir(exist_ok=True)
    goldens = read_json(GGUF / "goldens.json") if families else {}
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for each in CONVERSIONS:
            if not families or each.family in families:
                goldens[each.family] = write_model(each, source, Path(scratch, each.family))
    write_json(GGUF / "goldens.json", goldens)
    if families and "llama" not in families:
        return
    split = ["llama-gguf-split", "--split-max-tensors", "20", "--no-tensor-first-split"]
    subprocess.run([*split, GGUF / "llama.gguf", GGUF / "parts"], check=True)
