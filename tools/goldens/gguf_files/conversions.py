"""The tiny models that are converted to GGUF.

The configs are those of tests/fixtures/models, with widths that blocks of 32 fit, and without what
GGUF cannot record.
"""

from dataclasses import dataclass, field, replace

from goldens.expert_models import EXPERT_MODELS
from goldens.files import MODELS, Json, merge_patch, read_json
from goldens.gpt2_model import GPT2
from goldens.hybrid_models import FULL, HYBRID_MODELS, LINEAR
from goldens.layouts import PublishedLayout
from goldens.sparse_models import SPARSE_MODELS
from goldens.windowed_models import SLIDING, WINDOWED_MODELS


@dataclass
class Conversion:
    family: str
    changes: Json = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    adapted: list[str] = field(default_factory=list)
    plain: bool = (
        False  # it takes neither the usual sizes, nor its fixture's quantized and idle tensors
    )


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
SMALL_LATENT: Json = {**EXPERTS, "kv_lora_rank": 32, "qk_nope_head_dim": 32, "q_lora_rank": 32}
SHARED_EXPERT: Json = {**EXPERTS, "shared_expert_intermediate_size": 32}
GEMMA4: Json = {"head_dim": 16, "global_head_dim": 32, "intermediate_size": 32}
GEMMA4 |= {"layer_types": [SLIDING, FULL]}
LONGROPE: Json = {"type": "longrope", "short_factor": [1, 1.5, 2], "long_factor": [1.5, 3, 6]}
STREAMS: Json = {"hc_lowrank": 32, "ple_embed_dim": 192, "ngram_vocab_size_base": 20}
MAMBA: Json = {"layer_types": ["mamba", "attention"], "shared_intermediate_size": 64}
MAMBA |= {"intermediate_size": 32, "vocab_size": 336}  # the converter pads it to eights
WITHOUT_ROPE: Json = {"position_embedding_type": "nope", "intermediate_size": 64}
LOOP: Json = {
    "num_hidden_layers": 5,
    "layer_types": ["hybrid_sliding", "hybrid"] * 2 + ["hybrid_sliding"],
    "loop_config": {"core_end": 4, "is_varloop": False},
    "rel_extent": 70,
    "conv_kernel_size": 4,
    "log_scaling_alpha": 0.1,
}
MXFP4: Json = {"quantization_config": {"quant_method": "mxfp4"}}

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
    # GGUF cannot record another period of windows, nor another scale of scores.
    Conversion(
        "gemma3",
        {"num_hidden_layers": 7, "sliding_window_pattern": 6, "query_pre_attn_scalar": 16}
        | {"head_dim": 16, "intermediate_size": 32, "architectures": ["Gemma3ForCausalLM"]},
    ),
    Conversion(
        "gemma4",
        GEMMA4
        | {"num_hidden_layers": 4, "layer_types": [SLIDING, FULL] * 2}
        | {"hidden_size_per_layer_input": 32, "architectures": ["Gemma4ForCausalLM"]},
    ),
    Conversion("gemma4_moe", GEMMA4 | EXPERTS | {"num_kv_shared_layers": 0}),
    Conversion("gpt_oss", {"layer_types": None, "head_dim": 16} | MXFP4),
    Conversion(
        "mistral3",
        {"head_dim": 16, "sliding_window": None, "architectures": ["Ministral3ForCausalLM"]},
    ),
    Conversion("phi3", {"rope_scaling": LONGROPE, "original_max_position_embeddings": 128}),
    Conversion("qwen3_next", HYBRID | SHARED_EXPERT | {"head_dim": 16}),
    Conversion("qwen4_exp", HYBRID | SHARED_EXPERT | STREAMS | {"ple_layer_ids": [1]}),
    Conversion("glm4_moe", EXPERTS | {"head_dim": 16}),
    Conversion("glm4_moe_lite", SMALL_LATENT),
    Conversion(
        "glm_moe_dsa",
        SMALL_LATENT
        | {"num_hidden_layers": 3, "indexer_types": ["full", "shared", "full"], "index_topk": 50},
    ),
    Conversion("deepseek_v32", SMALL_LATENT),
    Conversion("granitemoehybrid", MAMBA | {"mamba_d_head": 8}),
    Conversion("granitemoehybrid_dense", MAMBA | WITHOUT_ROPE | {"mamba_d_head": 32}),
    Conversion("inkling2_loop", LOOP, plain=True),
    Conversion("gpt2", {"n_embd": 32, "n_head": 2, "n_inner": 128, "n_layer": 2}, plain=True),
]


def layout_of(conversion: Conversion) -> PublishedLayout:
    family = conversion.family
    layouts = [*EXPERT_MODELS, *HYBRID_MODELS, *WINDOWED_MODELS, *SPARSE_MODELS, GPT2]
    published = {each.name: each for each in layouts}.get(family)
    layout = published or PublishedLayout(family, read_json(MODELS / family / "config.json"))
    config = layout.text_config
    if "text_config" in layout.config:
        config["architectures"] = ["Qwen3_5ForCausalLM"]
        layout = replace(layout, renames={}, unused_tensors={})
    if conversion.plain:
        layout = replace(layout, edit=None, unused_tensors={})
    else:
        config = merge_patch(config, SMALL)
    return replace(layout, config=merge_patch(config, conversion.changes), fp8_names=None)
