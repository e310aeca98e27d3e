"""A tiny GPT-2, stored as the published one is: without a prefix, and with its masks."""

from goldens.layouts import PublishedLayout
from goldens.tokenizer import VOCAB_SIZE

GPT2 = PublishedLayout(
    "gpt2",
    {
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        "activation_function": "gelu_new",
        "vocab_size": VOCAB_SIZE,
        "bos_token_id": None,
        "eos_token_id": 2,
        "n_positions": 640,
        "n_ctx": 640,
        "n_embd": 72,
        "n_head": 3,
        "n_inner": 100,
        "n_layer": 3,
        "layer_norm_epsilon": 1e-3,
    },
    renames={r"^transformer\.": ""},
    unused_tensors={"h.0.attn.bias": [1, 1, 8, 8]},
)
