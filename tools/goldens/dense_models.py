"""Tiny checkpoints of the dense families, saved by transformers."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from goldens.tokenizer import VOCAB_SIZE, write_tokenizer


@dataclass
class DenseModel:
    family: str
    dtype: torch.dtype
    config: dict[str, Any]
    max_shard_size: str = "1GB"
    suffix: str = ""  # for a family's second fixture

    @property
    def name(self) -> str:
        return self.family + self.suffix


DENSE_MODELS = [
    DenseModel(
        "llama",
        torch.bfloat16,
        {
            "hidden_size": 72,
            "intermediate_size": 100,
            "num_attention_heads": 6,
            "num_key_value_heads": 2,
            "head_dim": 24,
            "attention_bias": True,
            "mlp_bias": True,
            "tie_word_embeddings": True,
            "rms_norm_eps": 1e-2,
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 5000.0,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 128,
            },
        },
    ),
    DenseModel(
        "mistral",
        torch.float16,
        {
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 4,
            "head_dim": 16,
            "sliding_window": 41,
        },
    ),
    DenseModel(
        "qwen2",
        torch.float32,
        {
            "hidden_size": 50,
            "intermediate_size": 70,
            "num_attention_heads": 5,
            "num_key_value_heads": 1,
            "use_sliding_window": True,
            "sliding_window": 300,
            "max_window_layers": 1,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
        },
        max_shard_size="150KB",
    ),
    DenseModel(
        "qwen3",
        torch.bfloat16,
        {
            "hidden_size": 48,
            "intermediate_size": 80,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "head_dim": 80,
            "tie_word_embeddings": True,
        },
    ),
    DenseModel(
        "llama",
        torch.bfloat16,
        {
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 32,
        },
        suffix="_heads32",
    ),
    DenseModel(
        "smollm3",
        torch.bfloat16,
        {
            "hidden_size": 56,
            "intermediate_size": 76,
            "num_hidden_layers": 4,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "no_rope_layers": [1, 0, 1, 0],  # not what no_rope_layer_interval would give
            "pad_token_id": None,
            "tie_word_embeddings": True,
        },
    ),
    DenseModel(
        "granite",
        torch.bfloat16,
        {
            "hidden_size": 60,
            "intermediate_size": 84,
            "num_attention_heads": 3,
            "num_key_value_heads": 1,
            # With biases, which a branch's multiplier must scale too.
            "attention_bias": True,
            "mlp_bias": True,
            "embedding_multiplier": 2.7,
            "residual_multiplier": 0.7,
            "attention_multiplier": 0.31,
            "logits_scaling": 1.3,
        },
    ),
]


def write_dense_model(fixture: DenseModel, folder: Path) -> None:
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        fixture.family,
        vocab_size=VOCAB_SIZE,
        max_position_embeddings=1024,
        bos_token_id=None,
        eos_token_id=2,
        **{"num_hidden_layers": 3, **fixture.config},
    )
    model = AutoModelForCausalLM.from_config(config)
    # Every layer moves the hidden state by about its own size, so a wrong one shows.
    for name, parameter in model.named_parameters():
        noise = torch.randn_like(parameter)
        if "norm" in name:
            parameter.copy_(1 + 0.3 * noise)
        elif name.endswith("bias") or "embed" in name or "lm_head" in name:
            parameter.copy_(0.3 * noise)
        else:
            parameter.copy_(noise * parameter.shape[1] ** -0.5)
    shutil.rmtree(folder, ignore_errors=True)
    model.to(fixture.dtype).save_pretrained(folder, max_shard_size=fixture.max_shard_size)
    write_tokenizer(folder)
