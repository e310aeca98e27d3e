"""The benchmark's models, as checkpoints for Tandem and as GGUF files for llama.cpp."""

import json
import math
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Llama-3.2-1B
SHAPE_1B: dict[str, Any] = {
    "model_type": "llama",
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 8192,
    "vocab_size": 128256,
    "tie_word_embeddings": True,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def smollm2() -> Path:
    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors"]))


def tensor_shapes(config: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    cached = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (hidden, hidden),
        "self_attn.k_proj": (cached, hidden),
        "self_attn.v_proj": (cached, hidden),
        "self_attn.o_proj": (hidden, hidden),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    return {
        "model.embed_tokens.weight": (config["vocab_size"], hidden),
        "model.norm.weight": (hidden,),
    } | {
        f"model.layers.{index}.{name}.weight": shape
        for index in range(config["num_hidden_layers"])
        for name, shape in layer.items()
    }


def write_random_weights(config: dict[str, Any], path: Path) -> None:
    shapes = tensor_shapes(config)
    header, offset = {}, 0
    for name, shape in shapes.items():
        end = offset + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for shape in shapes.values():
            values = random.standard_normal(shape, dtype=np.float32)
            values *= 0.02
            if len(shape) == 1:
                values += 1
            (values.view(np.uint32) >> 16).astype(np.uint16).tofile(file)


def shape_1b(folder: Path) -> Path:
    """Random weights, with SmolLM2's tokenizer padded by tokens that no text gives."""
    if not (folder / "config.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_random_weights(SHAPE_1B, folder / "model.safetensors")
        tokenizer = read_json(smollm2() / "tokenizer.json")
        vocab = tokenizer["model"]["vocab"]
        vocab |= {f"pad{index}": index for index in range(len(vocab), SHAPE_1B["vocab_size"])}
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        shutil.copyfile(smollm2() / "tokenizer_config.json", folder / "tokenizer_config.json")
        (folder / "config.json").write_text(json.dumps(SHAPE_1B))
    return folder


def checkpoint(name: str, work: Path) -> Path:
    return smollm2() if name == "135M" else shape_1b(work / name / "checkpoint")


def read_bf16_tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    data = np.memmap(path, mode="r")
    start = 8 + struct.unpack("<Q", data[:8].tobytes())[0]
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            bits = data[start + begin : start + end].view(np.uint16).astype(np.uint32) << 16
            yield name, bits.view(np.float32).reshape(entry["shape"])


def add_tokenizer(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    vocab = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocab, key=vocab.get))
    kinds = gguf.TokenType
    writer.add_token_types(
        [kinds.CONTROL if i in special else kinds.NORMAL for i in range(len(vocab))]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def write_f32_gguf(folder: Path, path: Path) -> None:
    """Converts one of the two models above."""
    config = read_json(folder / "config.json")
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama", use_temp_file=True)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head_size)
    add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in read_bf16_tensors(folder / "model.safetensors"):
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates adjacent dimensions, where transformers pairs a head's two halves.
            halves = values.reshape(-1, 2, head_size // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
