"""Writes heads in TGI's layout."""

import json
from pathlib import Path

from safetensors.torch import save_file

from medusa.training import Head, Vocabulary


def write_checkpoint(folder: Path, model: str, heads: list[Head], vocabulary: Vocabulary) -> None:
    tensors = {}
    for index, head in enumerate(heads):
        for depth, block in enumerate(head.blocks):
            tensors[f"{index}.{depth}.linear.weight"] = block.weight
            tensors[f"{index}.{depth}.linear.bias"] = block.bias
    save_file(tensors, folder / "medusa_lm_head.safetensors")
    config = {
        "base_model_name_or_path": model,
        "medusa_num_heads": len(heads),
        "medusa_num_layers": len(heads[0].blocks),
        "draft_token_ids": vocabulary.ids.tolist(),
    }
    (folder / "config.json").write_text(json.dumps(config) + "\n")
