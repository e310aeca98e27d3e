"""Tiny Qwen3.5 models, which mix linear and full attention."""

from goldens.expert_models import COMMON_KEYS
from goldens.files import Json
from goldens.layouts import PublishedLayout

LINEAR, FULL = "linear_attention", "full_attention"

HYBRID_KEYS: Json = {
    **COMMON_KEYS,
    "num_hidden_layers": 4,
    "hidden_size": 56,
    "attention_bias": False,
    "attn_output_gate": True,
    # With less, the gated norm blows up the rounding errors of heads whose output is near zero.
    "rms_norm_eps": 1e-3,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 2,
}

MROPE: Json = {"rope_type": "default", "rope_theta": 10000.0, "mrope_interleaved": True}

VISION_KEYS: Json = {
    "model_type": "qwen3_5",
    "depth": 1,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_heads": 2,
    "in_channels": 3,
    "patch_size": 2,
    "temporal_patch_size": 2,
    "spatial_merge_size": 2,
    "num_position_embeddings": 16,
    "out_hidden_size": 56,
}

HYBRID_MODELS = [
    PublishedLayout(
        "qwen3_5",
        {
            "architectures": ["Qwen3_5ForConditionalGeneration"],
            "model_type": "qwen3_5",
            "tie_word_embeddings": True,
            "text_config": {
                **HYBRID_KEYS,
                "model_type": "qwen3_5_text",
                "layer_types": [LINEAR, LINEAR, FULL, LINEAR],
                "intermediate_size": 76,
                "num_attention_heads": 4,
                "num_key_value_heads": 2,
                "head_dim": 40,
                "linear_num_value_heads": 4,
                "linear_key_head_dim": 24,
                "linear_value_head_dim": 40,
                "mtp_num_hidden_layers": 1,
                "tie_word_embeddings": True,
                "rope_parameters": {
                    **MROPE,
                    "partial_rotary_factor": 0.25,
                    "mrope_section": [2, 2, 1],
                },
            },
            "vision_config": VISION_KEYS,
        },
        renames={r"^model\.": "model.language_model."},
        unused_tensors={
            "model.visual.patch_embed.proj.weight": [16, 3, 2, 2, 2],
            "model.visual.pos_embed.weight": [16, 16],
            "model.visual.blocks.0.norm1.weight": [16],
        },
    ),
    PublishedLayout(
        "qwen3_5_moe",
        {
            **HYBRID_KEYS,
            "architectures": ["Qwen3_5MoeForCausalLM"],
            "model_type": "qwen3_5_moe_text",
            "layer_types": [LINEAR, FULL, LINEAR, FULL],
            "moe_intermediate_size": 36,
            "shared_expert_intermediate_size": 28,
            "num_experts": 5,
            "num_experts_per_tok": 2,
            "num_attention_heads": 3,
            "num_key_value_heads": 1,
            "head_dim": 24,
            "linear_num_value_heads": 6,
            "linear_key_head_dim": 12,
            "linear_value_head_dim": 20,
            "mtp_num_hidden_layers": 1,
            "rope_parameters": {**MROPE, "partial_rotary_factor": 0.5, "mrope_section": [2, 2, 2]},
        },
        fp8_names=r"\.experts\.",
    ),
]
