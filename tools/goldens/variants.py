"""The cases that change a tiny checkpoint's config, command line or adapter."""

import math
from functools import partial

from goldens.adapters import Adapter
from goldens.case import Case
from goldens.files import MODELS, Json, read_json
from goldens.rope_references import rotate_by_layer_type, rotate_part_of_each_head


def rope(rope_type: str, **parameters: object) -> Json:
    return {"rope_parameters": {"rope_type": rope_type, **parameters}}


def old_spelling(theta: float, **scaling: object) -> Json:
    return {"rope_parameters": None, "rope_theta": theta, "rope_scaling": scaling}


def adapter_case(adapter: Adapter) -> Case:
    case = Case(f"{adapter.model}_{adapter.name}", adapter.model, adapter.name)
    if adapter.context_length:
        base_length = read_json(MODELS / adapter.model / "config.json")["max_position_embeddings"]
        factor = math.ceil(adapter.context_length / base_length)
        case.reference_config = rope("linear", factor=float(factor))
        case.prompt_tokens = 1100  # past the base's length
    return case


YARN: Json = {"factor": 8.0, "original_max_position_embeddings": 128}

LONGROPE_ORIGINAL_LENGTH = 540
LONGROPE = rope(
    "longrope",
    original_max_position_embeddings=LONGROPE_ORIGINAL_LENGTH,
    short_factor=[1.0, 1.1, 1.25, 1.3, 1.5, 1.7, 2.0, 2.2],
    long_factor=[1.2, 1.6, 2.1, 3.0, 4.5, 6.0, 9.0, 14.0],
)

ROPE_BY_LAYER_TYPE: Json = {
    "full_attention": {"rope_type": "yarn", "rope_theta": 50000.0, **YARN},
    "sliding_attention": {"rope_type": "linear", "rope_theta": 2000.0, "factor": 2.0},
}

# As in Gemma 3, the scaling is for the full layers alone.
ROPE_WITH_LOCAL_BASE: Json = {
    "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 4.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
}

ONE_GROUP: Json = {"n_group": 1, "topk_group": 1}

VARIANTS = [
    Case("rope_linear", "qwen3", config=old_spelling(20000.0, type="linear", factor=2.5)),
    Case(
        "rope_dynamic",
        "qwen3",
        config={"max_position_embeddings": 128, **rope("dynamic", factor=5.0)},
        flags={"max_total_tokens": 560},
    ),
    Case("rope_yarn", "qwen3", config=rope("yarn", **YARN)),
    Case(
        "rope_yarn_tuned",
        "qwen3",
        config=rope(
            "yarn", **YARN, attention_factor=0.9, beta_fast=8.0, beta_slow=2.0, truncate=False
        ),
    ),
    Case("rope_longrope_long", "mistral", config=LONGROPE),
    Case(
        "rope_longrope_short",
        "mistral",
        config=LONGROPE,
        flags={"max_total_tokens": LONGROPE_ORIGINAL_LENGTH},
        prompt_tokens=LONGROPE_ORIGINAL_LENGTH,
    ),
    Case(
        "rope_partial",
        "llama",
        config={"partial_rotary_factor": 0.5},
        reference_edit=partial(rotate_part_of_each_head, partial_rotary_factor=0.5),
    ),
    Case("rope_partial_yarn", "qwen3_5", config={"text_config": rope("yarn", **YARN)}),
    Case(
        "rope_per_layer",
        "qwen2",
        config={"rope_parameters": {"rope_type": None, "rope_theta": None, **ROPE_BY_LAYER_TYPE}},
        reference_edit=partial(rotate_by_layer_type, rope_by_layer_type=ROPE_BY_LAYER_TYPE),
    ),
    Case(
        "rope_local_base",
        "qwen2",
        config={**old_spelling(1e6, rope_type="linear", factor=4.0), "rope_local_base_freq": 500.0},
        reference_edit=partial(rotate_by_layer_type, rope_by_layer_type=ROPE_WITH_LOCAL_BASE),
    ),
    Case(
        "rope_flags",
        "qwen3",
        flags={"rope_scaling": "yarn", "rope_factor": 4},
        reference_config=rope("yarn", factor=4.0, original_max_position_embeddings=1024),
    ),
    Case("deepseek_v2_greedy", "deepseek_v2", config={"topk_method": "greedy"}),
    Case("deepseek_v3_halves", "deepseek_v3", config={"rope_interleave": False}),
    Case("qwen3_moe_normalized", "qwen3_moe", config={"norm_topk_prob": True}),
    Case(
        "kimi_k2",
        "deepseek_v3",
        config={"model_type": "kimi_k2", **ONE_GROUP},
        reference_config=ONE_GROUP,
    ),
    Case(
        "ministral",
        "mistral",
        config={
            "model_type": "ministral",
            "architectures": ["MinistralForCausalLM"],
            "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
        },
    ),
    Case(
        "phi3_longrope",
        "phi3",
        config={
            "original_max_position_embeddings": 128,
            "rope_scaling": {
                "type": "longrope",
                "short_factor": [1.0, 1.1, 1.25, 1.3, 1.5, 1.7],
                "long_factor": [1.2, 1.6, 2.1, 3.0, 4.5, 6.0],
            },
        },
    ),
    Case("gpt2_by_depth", "gpt2", config={"scale_attn_by_inverse_layer_idx": True}),
]
