"""Medusa and EAGLE drafters for the trained Llama, in their published layouts."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from goldens.drafting.eagle import Eagle1, Eagle3
from goldens.drafting.medusa import Medusa
from goldens.drafting.task import LETTERS
from goldens.drafting.trained_targets import LLAMA_KEYS
from goldens.drafting.training import (
    DRAFT_STEPS,
    initial_weights,
    train_autoregressive,
    train_medusa,
    training_states,
)
from goldens.files import DRAFTING, Json, Shapes, Tensors, read_json, write_config
from goldens.layouts import in_bf16
from goldens.loading import load_tensors
from goldens.tokenizer import VOCAB_SIZE

WIDTH = LLAMA_KEYS["hidden_size"]
DRAFT_VOCAB_SIZE = 50
MEDUSA_PREFIX = "medusa_head."

EAGLE_KEYS: Json = {**LLAMA_KEYS, "num_hidden_layers": 1, "intermediate_size": 140}
EAGLE1_KEYS: Json = {**EAGLE_KEYS, "head_dim": 20, "bias": True}
EAGLE3_KEYS: Json = {
    **EAGLE_KEYS,
    "architectures": ["LlamaForCausalLMEagle3"],
    "draft_vocab_size": DRAFT_VOCAB_SIZE,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "rope_theta": 400.0,
}


def write_drafter(name: str, config: Json, file_name: str, tensors: Tensors) -> None:
    folder = DRAFTING / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    save_file(tensors, folder / file_name, metadata={"format": "pt"})
    write_config(folder / "config.json", dict(sorted(config.items())))


def write_medusa(llama: Any, version: int) -> None:
    # Version 1 understates its heads, as some published configs do.
    blocks, stated_heads, prefix = (2, 2, MEDUSA_PREFIX) if version == 1 else (1, DRAFT_STEPS, "")
    shapes: Shapes = {}
    for head in range(DRAFT_STEPS):
        for block in range(blocks):
            shapes[f"{head}.{block}.linear.weight"] = (WIDTH, WIDTH)
            shapes[f"{head}.{block}.linear.bias"] = (WIDTH,)
        if version == 1:
            shapes[f"{head}.{blocks}.weight"] = (VOCAB_SIZE, WIDTH)
    torch.manual_seed(version)
    medusa = Medusa(llama, initial_weights(llama, shapes), blocks)
    train_medusa(medusa)
    config = {
        "base_model_name_or_path": "tandem-tests/llama",
        "medusa_num_heads": stated_heads,
        "medusa_num_layers": blocks,
    }
    tensors = {prefix + name: tensor for name, tensor in in_bf16(medusa.weights).items()}
    write_drafter(f"medusa_v{version}", config, "medusa_lm_head.safetensors", tensors)


def block_shapes(layer: str, config: Json, attended_width: int) -> Shapes:
    inner = config["intermediate_size"]
    query_width = config["head_dim"] * config["num_attention_heads"]
    kv_width = config["head_dim"] * config["num_key_value_heads"]
    return {
        f"{layer}.self_attn.q_proj.weight": (query_width, attended_width),
        f"{layer}.self_attn.k_proj.weight": (kv_width, attended_width),
        f"{layer}.self_attn.v_proj.weight": (kv_width, attended_width),
        f"{layer}.self_attn.o_proj.weight": (WIDTH, query_width),
        f"{layer}.post_attention_layernorm.weight": (WIDTH,),
        f"{layer}.mlp.gate_proj.weight": (inner, WIDTH),
        f"{layer}.mlp.up_proj.weight": (inner, WIDTH),
        f"{layer}.mlp.down_proj.weight": (WIDTH, inner),
    }


def write_eagle1(llama: Any) -> None:
    torch.manual_seed(3)
    shapes: Shapes = {"fc.weight": (WIDTH, 2 * WIDTH), "fc.bias": (WIDTH,)}
    learnt = initial_weights(llama, shapes | block_shapes("layers.0", EAGLE1_KEYS, WIDTH))
    weights = learnt | {"embed_tokens.weight": llama.model.embed_tokens.weight}
    train_autoregressive(Eagle1(llama, weights, EAGLE1_KEYS), learnt, training_states(llama))
    write_drafter("eagle1", EAGLE1_KEYS, "model.safetensors", in_bf16(weights))


def draft_vocabulary() -> Tensors:
    others = [token for token in torch.randperm(VOCAB_SIZE).tolist() if token not in LETTERS]
    target_ids = torch.tensor(sorted([*LETTERS, *others][:DRAFT_VOCAB_SIZE]))
    return {
        "d2t": target_ids - torch.arange(DRAFT_VOCAB_SIZE),
        "t2d": torch.isin(torch.arange(VOCAB_SIZE), target_ids),
    }


def write_eagle3(llama: Any) -> None:
    torch.manual_seed(4)
    shapes: Shapes = {
        "fc.weight": (WIDTH, 3 * WIDTH),
        "midlayer.hidden_norm.weight": (WIDTH,),
        "midlayer.input_layernorm.weight": (WIDTH,),
        "norm.weight": (WIDTH,),
        "lm_head.weight": (DRAFT_VOCAB_SIZE, WIDTH),
    }
    learnt = initial_weights(llama, shapes | block_shapes("midlayer", EAGLE3_KEYS, 2 * WIDTH))
    vocabulary = draft_vocabulary()
    # The taps are large enough to drown the layer, so it learns from smaller ones.
    states = training_states(llama)
    tap_size = states.entering_layers.std()
    states.entering_layers /= tap_size
    train_autoregressive(Eagle3(llama, learnt | vocabulary, EAGLE3_KEYS), learnt, states)
    learnt["fc.weight"] /= tap_size
    write_drafter("eagle3", EAGLE3_KEYS, "model.safetensors", in_bf16(learnt) | vocabulary)


def load_drafter(llama: Any, folder: Path) -> Medusa | Eagle1 | Eagle3:
    config, weights = read_json(folder / "config.json"), load_tensors(folder)
    if "medusa_num_layers" in config:
        weights = {name.removeprefix(MEDUSA_PREFIX): each for name, each in weights.items()}
        return Medusa(llama, weights, config["medusa_num_layers"])
    return (Eagle3 if "draft_vocab_size" in config else Eagle1)(llama, weights, config)
