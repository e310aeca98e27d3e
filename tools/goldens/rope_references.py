"""RoPE settings that transformers has, but not for these families, assembled from its parts."""

from copy import deepcopy
from functools import partial
from typing import Any
from unittest.mock import patch

from transformers.models.llama import modeling_llama
from transformers.models.qwen3_5 import modeling_qwen3_5

from goldens.files import Json


def rotary_embedding_like(model: Any, rope_parameters: Json) -> Any:
    config = deepcopy(model.config)
    config.rope_parameters = dict(rope_parameters)
    return type(model.model.rotary_emb)(config)


def replace_angles(rotary: Any, _: object, args: Any, kwargs: Json) -> tuple[Any, Json]:
    return args, kwargs | {"position_embeddings": rotary(args[0], kwargs["position_ids"])}


def rotate_by_layer_type(model: Any, rope_by_layer_type: Json) -> None:
    for layer, layer_type in zip(model.model.layers, model.config.layer_types, strict=True):
        rotary = rotary_embedding_like(model, rope_by_layer_type[layer_type])
        layer.register_forward_pre_hook(partial(replace_angles, rotary), with_kwargs=True)


def rotate_part_of_each_head(model: Any, partial_rotary_factor: float) -> None:
    """For a Llama with scaled RoPE: only the init functions honour the factor."""
    rope = model.config.rope_parameters | {"partial_rotary_factor": partial_rotary_factor}
    rotary = rotary_embedding_like(model, rope)
    assert 2 * len(rotary.inv_freq) == model.config.head_dim * partial_rotary_factor
    model.model.rotary_emb = rotary
    partial_apply = patch.object(
        modeling_llama, "apply_rotary_pos_emb", modeling_qwen3_5.apply_rotary_pos_emb
    )
    model.forward = partial_apply(model.forward)
