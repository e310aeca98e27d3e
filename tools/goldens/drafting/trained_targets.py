"""Tiny targets that follow the task, two of them with a trained MTP layer."""

import torch

from goldens.drafting.mtp import Mtp
from goldens.drafting.training import (
    initial_weights,
    train_autoregressive,
    train_target,
    training_states,
)
from goldens.expert_layouts import SWIGLU
from goldens.expert_models import COMMON_KEYS, DEEPSEEK_KEYS
from goldens.files import DRAFTING, Json, shapes_of
from goldens.hybrid_models import FULL, HYBRID_KEYS, LINEAR, MROPE, VISION_KEYS
from goldens.layouts import PublishedLayout, new_model, stored_tensors, write_checkpoint
from goldens.mtp_layouts import has_mtp, mtp_shapes, published_mtp

ROPE_THETA = 100.0  # low, so that a small head can tell the previous token from all others

LLAMA_KEYS: Json = {
    **COMMON_KEYS,
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 8,
    "hidden_size": 40,
    "intermediate_size": 68,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rope_theta": ROPE_THETA,
}

TRAINED_TARGETS = [
    PublishedLayout("llama", LLAMA_KEYS),
    PublishedLayout(
        "deepseek_v3",
        {
            **DEEPSEEK_KEYS,
            "architectures": ["DeepseekV3ForCausalLM"],
            "model_type": "deepseek_v3",
            "num_hidden_layers": 2,
            "num_nextn_predict_layers": 1,
            "hidden_size": 48,
            "intermediate_size": 100,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "q_lora_rank": 36,
            "qk_nope_head_dim": 12,
            "qk_rope_head_dim": 20,
            "v_head_dim": 32,
            "n_routed_experts": 6,
            "n_group": 2,
            "topk_group": 1,
            "n_shared_experts": 2,
            "num_experts_per_tok": 2,
            "scoring_func": "sigmoid",
            "topk_method": "noaux_tc",
            "norm_topk_prob": True,
            "routed_scaling_factor": 1.5,
            "rope_theta": ROPE_THETA,
        },
        split_experts_into=SWIGLU,
    ),
    PublishedLayout(
        "qwen3_5",
        {
            "architectures": ["Qwen3_5ForConditionalGeneration"],
            "model_type": "qwen3_5",
            "tie_word_embeddings": True,
            "text_config": {
                **HYBRID_KEYS,
                "model_type": "qwen3_5_text",
                "num_hidden_layers": 2,
                "layer_types": [LINEAR, FULL],
                "mtp_num_hidden_layers": 1,
                "intermediate_size": 100,
                "num_attention_heads": 2,
                "num_key_value_heads": 1,
                "head_dim": 24,
                "linear_num_value_heads": 2,
                "linear_key_head_dim": 12,
                "linear_value_head_dim": 20,
                "tie_word_embeddings": True,
                "rope_parameters": {
                    **MROPE,
                    "partial_rotary_factor": 0.5,
                    "mrope_section": [2, 2, 2],
                },
            },
            "vision_config": VISION_KEYS,
        },
        renames={r"^model\.": "model.language_model."},
    ),
]


def write_trained_target(layout: PublishedLayout) -> None:
    model = new_model(layout.text_config)
    torch.manual_seed(0)
    model.load_state_dict(initial_weights(model, shapes_of(stored_tensors(model))), strict=False)
    train_target(model)
    tensors = stored_tensors(model)
    if has_mtp(layout.text_config):
        mtp = Mtp(model, initial_weights(model, mtp_shapes(model)))
        train_autoregressive(mtp, mtp.weights, training_states(model))
        tensors |= published_mtp(model.config, mtp.weights, tensors)
    write_checkpoint(layout, tensors, DRAFTING / layout.name)
