"""Tiny GLM models, and those in which an indexer chooses the keys."""

from goldens.expert_layouts import SWIGLU
from goldens.expert_models import COMMON_KEYS, DEEPSEEK_KEYS, DEEPSEEK_YARN
from goldens.files import Json
from goldens.hybrid_models import FULL, HYBRID_KEYS, LINEAR, MROPE, VISION_KEYS
from goldens.layouts import PublishedLayout

GLM_KEYS: Json = {
    **COMMON_KEYS,
    "hidden_size": 48,
    "intermediate_size": 52,
    "moe_intermediate_size": 20,
    "first_k_dense_replace": 1,
    "n_routed_experts": 5,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "n_group": 1,
    "topk_group": 1,
    "routed_scaling_factor": 1.8,
    "norm_topk_prob": True,
    "num_nextn_predict_layers": 1,
    "rms_norm_eps": 1e-3,
    "rope_theta": 20000.0,
}

LATENT_KEYS: Json = {
    **DEEPSEEK_KEYS,
    **GLM_KEYS,
    "num_attention_heads": 3,
    "num_key_value_heads": 3,
    "q_lora_rank": 28,
}

QWEN4_KEYS: Json = {
    **HYBRID_KEYS,
    "hidden_size": 40,
    "hc_count": 3,
    "hc_lowrank": 12,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 12,
    "indexer_n_heads": 7,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 20,
    "indexer_compress_ratio": 4,
    "rope_parameters": {**MROPE, "partial_rotary_factor": 0.5, "mrope_section": [2, 2, 2]},
}

SPARSE_MODELS = [
    PublishedLayout(
        "glm4_moe",
        {
            **GLM_KEYS,
            "architectures": ["Glm4MoeForCausalLM"],
            "model_type": "glm4_moe",
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 24,
            "partial_rotary_factor": 0.5,
            "attention_bias": True,
            "use_qk_norm": True,
        },
        split_experts_into=SWIGLU,
    ),
    PublishedLayout(
        "glm4_moe_lite",
        {**LATENT_KEYS, "architectures": ["Glm4MoeLiteForCausalLM"], "model_type": "glm4_moe_lite"},
        split_experts_into=SWIGLU,
    ),
    PublishedLayout(
        "glm_moe_dsa",
        {
            **LATENT_KEYS,
            "architectures": ["GlmMoeDsaForCausalLM"],
            "model_type": "glm_moe_dsa",
            "num_hidden_layers": 4,
            "hidden_size": 56,
            "indexer_types": ["full", "shared", "full", "shared"],
            "index_n_heads": 9,
            "index_head_dim": 20,
            "index_topk": 260,
        },
        split_experts_into=SWIGLU,
    ),
    PublishedLayout(
        "deepseek_v32",
        {
            **LATENT_KEYS,
            "architectures": ["DeepseekV32ForCausalLM"],
            "model_type": "deepseek_v32",
            "n_routed_experts": 6,
            "n_group": 3,
            "topk_group": 2,
            "index_n_heads": 12,
            "index_head_dim": 24,
            "index_topk": 43,
            "rope_scaling": {**DEEPSEEK_YARN, "mscale": 1.0, "mscale_all_dim": 1.0},
        },
        split_experts_into=SWIGLU,
    ),
    PublishedLayout(
        "qwen4",
        {
            "architectures": ["Qwen4ForConditionalGeneration"],
            "model_type": "qwen4",
            "text_config": {
                **QWEN4_KEYS,
                "model_type": "qwen4_text",
                "num_hidden_layers": 3,
                "layer_types": [LINEAR, FULL, LINEAR],
                "intermediate_size": 52,
                "indexer_budget": 48,
            },
            "vision_config": {**VISION_KEYS, "model_type": "qwen4_vision", "out_hidden_size": 40},
        },
        renames={r"^model\.": "model.language_model."},
        unused_tensors={"model.visual.pos_embed.weight": [16, 16]},
    ),
    PublishedLayout(
        "qwen4_exp",
        {
            **QWEN4_KEYS,
            "architectures": ["Qwen4ExpForCausalLM"],
            "model_type": "qwen4_exp_text",
            "layer_types": [LINEAR, LINEAR, FULL, FULL],
            "output_gate_type": "sigmoid",
            "moe_intermediate_size": 20,
            "shared_expert_intermediate_size": 12,
            "num_experts": 4,
            "num_experts_per_tok": 2,
            "indexer_budget": 32,
            "ple_layer_ids": [2],
            "ple_embed_dim": 36,
            "ngram_size": 3,
            "heads_per_ngram": 3,
            "ngram_vocab_size_base": 100,
            "split_ngram_parts": 4,
            "mtp_num_hidden_layers": 1,
        },
        as_saved=True,
        # The streams' mix is small, and flat logits would leave drafts full of near-ties.
        edit=lambda tensors: tensors | {"lm_head.weight": 4 * tensors["lm_head.weight"]},
    ),
]
