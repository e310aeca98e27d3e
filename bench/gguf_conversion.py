"""Converts one of the benchmark's checkpoints to an f32 GGUF file for llama.cpp."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
from configs import Config
from files import Tensors, as_f32, map_bf16_tensors, read_json
from gguf_families import FAMILIES


def add_tokenizer(writer: Any, folder: Path, config: Config, pre_tokenizer: str) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocab, special = tokenizer["model"]["vocab"] | added, set(added.values())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(sorted(vocab, key=vocab.get))
    kinds = gguf.TokenType
    writer.add_token_types(
        [kinds.CONTROL if i in special else kinds.NORMAL for i in range(len(vocab))]
    )
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def write_f32_gguf(folder: Path, path: Path) -> None:
    config = read_json(folder / "config.json")
    family = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[family.architecture])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    family.describe(writer, config)
    add_tokenizer(writer, folder, config, family.pre_tokenizer)

    # One pass gives the header and another the data, so that one tensor is held at a time.
    tensors: Tensors = {}
    for shard in sorted(folder.glob("model*.safetensors")):
        tensors |= map_bf16_tensors(shard)
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    for name, values in family.rearrange(tensors, config):
        translated = names.get_name(name, try_suffixes=(".weight", ".bias")) or name
        writer.add_tensor_info(translated, values.shape, np.dtype(np.float32), 4 * values.size)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for _, values in family.rearrange(tensors, config):
        writer.write_tensor_data(as_f32(values))
    writer.close()
