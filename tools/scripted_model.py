"""Writes a checkpoint whose replies are given in advance, for tests of what surrounds a model.

It is a Llama of one layer, so it runs on the real engine and prefix cache, and reads a prompt of
any length in moments. Each cue is a token. Attention averages the prompt, which tells what cues it
holds, and the last of those in the script picks its reply's first token. Each token of a reply
then picks the next. Serve it with `--precision f32`.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers.pre_tokenizers import ByteLevel

END = "<|im_end|>"
HEAD = 32  # dimensions, of which each cue takes one
PRECEDENCE = 8.0  # so a cue may come up to 7 times before it outweighs the next
SHORTEST_PIECE = 6


def spelled(text: str) -> str:
    """In the alphabet of a byte-level vocabulary."""
    [(letters, _)] = ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(text)
    return str(letters)


def add_pieces(reply: str, vocab: dict[str, int]) -> list[int]:
    """Cuts a reply into new tokens. No merge leads to them, so prompts keep their own tokens."""
    pieces = [""]
    for letter in spelled(reply):
        last = pieces[-1]
        if len(last) >= SHORTEST_PIECE and last not in vocab and last not in pieces[:-1]:
            pieces.append("")
        pieces[-1] += letter
    while pieces[-1] in vocab or pieces[-1] in pieces[:-1]:
        if len(pieces) == 1:
            raise ValueError(f"{reply!r} is a token already: make it longer")
        pieces[-2:] = ["".join(pieces[-2:])]
    return [vocab.setdefault(piece, len(vocab)) for piece in pieces]


def add_token(tokenizer: dict[str, Any], content: str) -> int:
    vocab: dict[str, int] = tokenizer["model"]["vocab"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    token = vocab.setdefault(content, len(vocab))
    tokenizer["added_tokens"].append({"id": token, "content": content} | flags)
    return token


def weights(size: int, end: int, cues: list[int], replies: list[list[int]]) -> dict[str, Any]:
    """The stream has a dimension for each cue, one for plain tokens, and one for each piece."""
    width = (HEAD + 1 + sum(map(len, replies)) + 31) // 32 * 32
    embedding = np.zeros((size, width), np.float32)
    head = np.zeros_like(embedding)
    embedding[:, HEAD] = 1
    head[end, HEAD] = 1e-9  # without a cue, the reply is empty
    dimension = HEAD
    for index, (cue, reply) in enumerate(zip(cues, replies, strict=True)):
        embedding[cue] = np.eye(width)[index]
        head[reply[0], index] = PRECEDENCE**index
        for piece, following in zip(reply, [*reply[1:], end], strict=True):
            dimension += 1
            embedding[piece] = np.eye(width)[dimension]
            head[following, dimension] = PRECEDENCE ** (len(cues) + 2)
    layer = {
        "input_layernorm": np.ones(width),
        "post_attention_layernorm": np.ones(width),
        "self_attn.q_proj": np.zeros((HEAD, width)),
        "self_attn.k_proj": np.zeros((HEAD, width)),
        "self_attn.v_proj": np.eye(HEAD, width),
        "self_attn.o_proj": np.eye(width, HEAD),
        "mlp.gate_proj": np.zeros((HEAD, width)),
        "mlp.up_proj": np.zeros((HEAD, width)),
        "mlp.down_proj": np.zeros((width, HEAD)),
    }
    tensors: dict[str, Any] = {f"model.layers.0.{name}": value for name, value in layer.items()}
    tensors |= {"model.embed_tokens": embedding, "model.norm": np.ones(width), "lm_head": head}
    return {f"{name}.weight": np.asarray(value, np.float32) for name, value in tensors.items()}


def write_scripted_model(
    folder: Path,
    script: dict[str, str],
    tokenizer_file: Path,
    template: str,
    context: int,
    markers: tuple[str, ...] = (),
) -> Path:
    """`script` maps cues to replies. The tokenizer must be byte-level, and gains `markers`."""
    tokenizer = json.loads(tokenizer_file.read_text())
    vocab = tokenizer["model"]["vocab"]
    vocab |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    for marker in markers:
        add_token(tokenizer, marker)
    cues = [add_token(tokenizer, cue) for cue in script]
    replies = [add_pieces(reply, vocab) for reply in script.values()]
    tensors = weights(len(vocab), vocab[END], cues, replies)
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": len(vocab),
        "hidden_size": len(tensors["model.norm.weight"]),
        "intermediate_size": HEAD,
        "head_dim": HEAD,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "max_position_embeddings": context,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": False,
        "eos_token_id": vocab[END],
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "chat_template.jinja").write_text(template)
    for name, document in {
        "config": config,
        "generation_config": {"do_sample": True, "top_k": 1},  # greedy at any temperature
        "tokenizer": tokenizer,
        "tokenizer_config": {"eos_token": END},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    return folder


def call(name: str, **arguments: object) -> str:
    """A tool call, as Hermes, Qwen and SmolLM3 write it."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
