"""Tiny mixtures of experts, with the config keys of the published models."""

from goldens.files import Json
from goldens.layouts import PublishedLayout
from goldens.tokenizer import VOCAB_SIZE

COMMON_KEYS: Json = {
    "vocab_size": VOCAB_SIZE,
    "num_hidden_layers": 3,
    "max_position_embeddings": 1024,
    "bos_token_id": None,
    "eos_token_id": 2,
    "dtype": "bfloat16",
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
}

DEEPSEEK_KEYS: Json = {
    **COMMON_KEYS,
    "attention_bias": False,
    "intermediate_size": 76,
    "moe_intermediate_size": 36,
    "first_k_dense_replace": 1,
    "moe_layer_freq": 1,
    "n_group": 4,
    "topk_group": 2,
    "kv_lora_rank": 40,
    "qk_nope_head_dim": 20,
    "qk_rope_head_dim": 12,
    "v_head_dim": 28,
    "rope_theta": 10000.0,
}

DEEPSEEK_YARN: Json = {
    "type": "yarn",
    "factor": 8.0,
    "original_max_position_embeddings": 128,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
}

EXPERT_MODELS = [
    PublishedLayout(
        "mixtral",
        {
            **COMMON_KEYS,
            "architectures": ["MixtralForCausalLM"],
            "model_type": "mixtral",
            "hidden_size": 56,
            "intermediate_size": 44,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 20,
            "num_local_experts": 4,
            "num_experts_per_tok": 2,
            "sliding_window": 75,
            "rms_norm_eps": 1e-5,
            "rope_theta": 1e6,
        },
        split_experts_into=("w1", "w3", "w2"),
        renames={r"\.mlp\.": ".block_sparse_moe."},
    ),
    PublishedLayout(
        "qwen3_moe",
        {
            **COMMON_KEYS,
            "architectures": ["Qwen3MoeForCausalLM"],
            "model_type": "qwen3_moe",
            "hidden_size": 56,
            "intermediate_size": 76,
            "moe_intermediate_size": 36,
            "num_attention_heads": 3,
            "num_key_value_heads": 1,
            "head_dim": 28,
            "num_experts": 7,
            "num_experts_per_tok": 3,
            "norm_topk_prob": False,
            "decoder_sparse_step": 1,
            "mlp_only_layers": [1],
            "rope_parameters": {"rope_type": "default", "rope_theta": 50000.0},
        },
    ),
    PublishedLayout(
        "deepseek_v2",
        {
            **DEEPSEEK_KEYS,
            "architectures": ["DeepseekV2ForCausalLM"],
            "model_type": "deepseek_v2",
            "hidden_size": 44,
            "num_attention_heads": 4,
            "num_key_value_heads": 4,
            "q_lora_rank": None,
            "n_routed_experts": 8,
            "n_shared_experts": 2,
            "num_experts_per_tok": 3,
            "scoring_func": "softmax",
            "topk_method": "group_limited_greedy",
            "norm_topk_prob": False,
            "routed_scaling_factor": 1.5,
            "rms_norm_eps": 1e-3,
            "rope_scaling": {**DEEPSEEK_YARN, "mscale": 1.2, "mscale_all_dim": 0.707},
        },
        split_experts_into=("gate_proj", "up_proj", "down_proj"),
    ),
    PublishedLayout(
        "deepseek_v3",
        {
            **DEEPSEEK_KEYS,
            "architectures": ["DeepseekV3ForCausalLM"],
            "model_type": "deepseek_v3",
            "hidden_size": 60,
            "num_attention_heads": 3,
            "num_key_value_heads": 3,
            "q_lora_rank": 36,
            "n_routed_experts": 12,
            "n_shared_experts": 1,
            "num_experts_per_tok": 4,
            "scoring_func": "sigmoid",
            "topk_method": "noaux_tc",
            "norm_topk_prob": True,
            "routed_scaling_factor": 2.5,
            "num_nextn_predict_layers": 1,
            "rope_scaling": {**DEEPSEEK_YARN, "mscale": 1.0, "mscale_all_dim": 1.0},
        },
        split_experts_into=("gate_proj", "up_proj", "down_proj"),
        fp8_names="(?<!eh)_proj",
    ),
]
