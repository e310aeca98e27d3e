"""Drafters for the trained Llama in further published layouts. Their weights are random."""

from pathlib import Path
from typing import Any

import torch

from goldens.drafting.layouts import AttachedMtp, Dflash, Eagle31, QwenLike
from goldens.drafting.trained_drafters import (
    DRAFT_VOCAB_SIZE,
    EAGLE3_KEYS,
    WIDTH,
    block_shapes,
    draft_vocabulary,
    write_drafter,
)
from goldens.files import Json, Shapes, Tensors, read_json
from goldens.layouts import in_bf16
from goldens.loading import load_tensors
from goldens.tokenizer import VOCAB_SIZE

LAYER_KEYS: Json = {
    **{
        key: value
        for key, value in EAGLE3_KEYS.items()
        if key not in ("architectures", "draft_vocab_size")
    },
    "intermediate_size": 48,
}
QWEN_KEYS: Json = {**LAYER_KEYS, "model_type": "qwen3"}
TWO_LAYERS: Json = {
    **QWEN_KEYS,
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "use_sliding_window": True,
    "sliding_window": 20,
}
SHORT_HEAD: Shapes = {"lm_head.weight": (DRAFT_VOCAB_SIZE, WIDTH)}
EMBEDDING: Shapes = {"embed_tokens.weight": (VOCAB_SIZE, WIDTH)}


def norms(*names: str, size: int = WIDTH) -> Shapes:
    return {f"{name}.weight": (size,) for name in names}


def layer(name: str, attended_width: int = WIDTH, head_norms: bool = True) -> Shapes:
    heads = norms(
        f"{name}.self_attn.q_norm", f"{name}.self_attn.k_norm", size=LAYER_KEYS["head_dim"]
    )
    shapes = block_shapes(name, LAYER_KEYS, attended_width) | norms(f"{name}.input_layernorm")
    return shapes | heads if head_norms else shapes


def in_library(kind: str, layer_keys: Json, **keys: object) -> Json:
    return {"speculators_model_type": kind, "transformer_layer_config": layer_keys, **keys}


DFLASH_SHAPES = (
    layer("layers.0")
    | layer("layers.1")
    | norms("norm", "hidden_norm")
    | {"fc.weight": (WIDTH, 2 * WIDTH)}
)
LAYOUTS: dict[str, tuple[Json, Shapes]] = {
    "eagle3_speculators": (
        in_library(
            "eagle3",
            TWO_LAYERS,
            draft_vocab_size=DRAFT_VOCAB_SIZE,
            norm_before_residual=True,
            norm_before_fc=True,
            eagle_aux_hidden_state_layer_ids=[1, 6],
        ),
        layer("layers.0", 2 * WIDTH)
        | layer("layers.1")
        | norms("layers.0.hidden_norm", "norm")
        | norms("input_norm", size=2 * WIDTH)
        | {"fc.weight": (WIDTH, 2 * WIDTH)}
        | SHORT_HEAD
        | EMBEDDING,
    ),
    # It copies the model's config, whose type then says nothing of its tensors.
    "eagle31_nemo": (
        {
            **QWEN_KEYS,
            "architectures": ["LlamaEagle3DraftModel"],
            "draft_vocab_size": DRAFT_VOCAB_SIZE,
            "target_hidden_size": WIDTH,
            "fc_norm": True,
            "norm_output": True,
        },
        {
            f"model.{name}": shape
            for name, shape in (
                layer("layers.0", 2 * WIDTH, head_norms=False)
                | norms("layers.0.hidden_norm", "norm", "fc_norm.0", "fc_norm.1", "fc_norm.2")
                | {"fc.weight": (WIDTH, 3 * WIDTH)}
                | EMBEDDING
            ).items()
        }
        | SHORT_HEAD,
    ),
    "mtp_attached": (
        in_library("mtp", QWEN_KEYS, num_nextn_predict_layers=1),
        layer("mtp_layers.0")
        | norms(*(f"mtp_layers.0.{kind}_layernorm" for kind in ("token", "hidden", "final")))
        | {"mtp_layers.0.input_proj.weight": (WIDTH, 2 * WIDTH)},
    ),
    "dflash": (
        {
            **QWEN_KEYS,
            "num_hidden_layers": 2,
            "block_size": 20,
            "num_target_layers": 8,
            "dflash_config": {"mask_token_id": 7, "target_layer_ids": [1, 5]},
        },
        DFLASH_SHAPES,
    ),
    "dflash_speculators": (
        in_library(
            "dflash",
            TWO_LAYERS,
            draft_vocab_size=DRAFT_VOCAB_SIZE,
            block_size=4,
            mask_token_id=0,
            aux_hidden_state_layer_ids=[6, 3],
            sliding_window_non_causal=True,
            sample_from_anchor=True,
        ),
        DFLASH_SHAPES | SHORT_HEAD | EMBEDDING,
    ),
}


def draw(name: str, shape: tuple[int, ...]) -> torch.Tensor:
    if len(shape) == 1:
        return 1 + 0.3 * torch.randn(shape)
    # A head's guesses must lie far enough apart that rounding cannot reorder them.
    spread = 4 if name == "lm_head.weight" else 1
    return torch.randn(shape) * spread / (1 if "embed" in name else shape[1] ** 0.5)


def write_random_drafters() -> None:
    for seed, (name, (config, shapes)) in enumerate(LAYOUTS.items()):
        torch.manual_seed(seed)
        tensors: Tensors = in_bf16({each: draw(each, shape) for each, shape in shapes.items()})
        tensors |= draft_vocabulary() if "lm_head.weight" in shapes else {}
        write_drafter(name, config, "model.safetensors", tensors)


def load_random_drafter(llama: Any, folder: Path) -> QwenLike:
    config = read_json(folder / "config.json")
    weights = {name.removeprefix("model."): each for name, each in load_tensors(folder).items()}
    kind = Dflash if "dflash" in folder.name else AttachedMtp if "mtp" in folder.name else Eagle31
    return kind(llama, weights, config.get("transformer_layer_config", {}) | config)
