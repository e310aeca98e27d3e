"""Tiny models with windows in some layers or all: Gemma, gpt-oss, Mistral 3 and Phi-3."""

from goldens import fp4
from goldens.expert_models import COMMON_KEYS
from goldens.files import Json
from goldens.layouts import PublishedLayout

SLIDING, FULL = "sliding_attention", "full_attention"

GEMMA_KEYS: Json = {
    **{key: value for key, value in COMMON_KEYS.items() if key != "hidden_act"},
    "hidden_activation": "gelu_pytorch_tanh",
    "tie_word_embeddings": True,
    "hidden_size": 48,
    "intermediate_size": 76,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 20,
    "sliding_window": 41,
}

GEMMA4_KEYS: Json = {
    **GEMMA_KEYS,
    "final_logit_softcapping": 9.0,
    "rope_parameters": {
        SLIDING: {"rope_type": "default", "rope_theta": 500.0},
        FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e4},
    },
}

VISION_KEYS: Json = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 2,
}

GPT_OSS_KEYS: Json = {
    **COMMON_KEYS,
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "layer_types": [SLIDING, FULL, SLIDING],
    "sliding_window": 23,
    "attention_bias": True,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "num_local_experts": 5,
    "num_experts_per_tok": 2,
    "experts_per_token": 2,
    "rope_theta": 150000.0,
    "rope_scaling": {
        "rope_type": "yarn",
        "factor": 8.0,
        "original_max_position_embeddings": 128,
        "beta_fast": 32.0,
        "beta_slow": 1.0,
        "truncate": False,
    },
}

IN_A_MULTIMODAL_MODEL = {r"^(model|lm_head)\.": r"language_model.\1."}

WINDOWED_MODELS = [
    PublishedLayout(
        "gemma3",
        {
            "architectures": ["Gemma3ForConditionalGeneration"],
            "model_type": "gemma3",
            "mm_tokens_per_image": 4,
            "text_config": {
                **GEMMA_KEYS,
                "model_type": "gemma3_text",
                "num_hidden_layers": 4,
                "sliding_window_pattern": 3,
                "query_pre_attn_scalar": 14,
                "rope_theta": 50000.0,
                "rope_scaling": {"rope_type": "linear", "factor": 4.0},
            },
            "vision_config": {**VISION_KEYS, "model_type": "siglip_vision_model"},
        },
        renames=IN_A_MULTIMODAL_MODEL,
        unused_tensors={
            "vision_tower.vision_model.encoder.layers.0.layer_norm1.weight": [16],
            "multi_modal_projector.mm_soft_emb_norm.weight": [16],
        },
    ),
    PublishedLayout(
        "gemma4",
        {
            "architectures": ["Gemma4ForConditionalGeneration"],
            "model_type": "gemma4",
            "text_config": {
                **GEMMA4_KEYS,
                "model_type": "gemma4_text",
                "num_hidden_layers": 6,
                "layer_types": [SLIDING, SLIDING, FULL, SLIDING, SLIDING, FULL],
                "intermediate_size": 44,
                "num_key_value_heads": 1,
                "global_head_dim": 40,
                "hidden_size_per_layer_input": 12,
                "vocab_size_per_layer_input": COMMON_KEYS["vocab_size"],
                "num_kv_shared_layers": 2,
                "use_double_wide_mlp": True,
            },
        },
        renames={r"^model\.": "model.language_model."},
        unused_tensors={
            "model.language_model.layers.4.self_attn.k_proj.weight": [20, 48],
            "model.embed_audio.embedding_projection.weight": [48, 16],
        },
    ),
    PublishedLayout(
        "gemma4_moe",
        {
            **GEMMA4_KEYS,
            "architectures": ["Gemma4ForCausalLM"],
            "model_type": "gemma4_text",
            "layer_types": [SLIDING, SLIDING, FULL],
            "global_head_dim": 32,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "hidden_size_per_layer_input": 0,
            "enable_moe_block": True,
            "num_experts": 5,
            "top_k_experts": 2,
            "moe_intermediate_size": 36,
        },
    ),
    PublishedLayout(
        "gemma4_unified",
        {
            **GEMMA4_KEYS,
            "architectures": ["Gemma4UnifiedForCausalLM"],
            "model_type": "gemma4_unified_text",
            "layer_types": [FULL, SLIDING, FULL],
            "per_layer_config": {
                str(layer): {"head_dim": 48, "num_key_value_heads": 1} for layer in (0, 2)
            },
            "attention_k_eq_v": True,
        },
    ),
    PublishedLayout(
        "gpt_oss",
        {
            **GPT_OSS_KEYS,
            "hidden_size": 64,
            "intermediate_size": 64,
            "swiglu_limit": 7.0,
            "quantization_config": {"quant_method": "mxfp4"},
        },
        edit=fp4.with_mxfp4_experts,
    ),
    PublishedLayout(
        "gpt_oss_bf16",
        {**GPT_OSS_KEYS, "hidden_size": 44, "intermediate_size": 36, "swiglu_limit": 1.5},
    ),
    PublishedLayout(
        "mistral3",
        {
            "architectures": ["Mistral3ForConditionalGeneration"],
            "model_type": "mistral3",
            "tie_word_embeddings": False,
            "text_config": {
                **COMMON_KEYS,
                "model_type": "ministral3",
                "hidden_size": 56,
                "intermediate_size": 76,
                "num_attention_heads": 4,
                "num_key_value_heads": 2,
                "head_dim": 20,
                "sliding_window": 90,
                "rope_parameters": {
                    "rope_type": "yarn",
                    "type": "yarn",
                    "rope_theta": 1e5,
                    "factor": 8.0,
                    "original_max_position_embeddings": 128,
                    "beta_fast": 32.0,
                    "beta_slow": 1.0,
                    "mscale": 1.0,
                    "mscale_all_dim": 1.0,
                    "llama_4_scaling_beta": 0.3,
                },
            },
            "vision_config": {**VISION_KEYS, "model_type": "pixtral", "head_dim": 8},
        },
        renames=IN_A_MULTIMODAL_MODEL,
        unused_tensors={"vision_tower.transformer.layers.0.ffn_norm.weight": [16]},
    ),
    PublishedLayout(
        "phi3",
        {
            **COMMON_KEYS,
            "architectures": ["Phi3ForCausalLM"],
            "model_type": "phi3",
            "pad_token_id": 0,
            "hidden_size": 64,
            "intermediate_size": 76,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "partial_rotary_factor": 0.75,
            "original_max_position_embeddings": 1024,
            "sliding_window": 57,
            "rope_theta": 10000.0,
        },
    ),
]
