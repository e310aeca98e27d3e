"""A tokenizer for a checkpoint with random weights."""

import json
import shutil
from pathlib import Path


def write_padded_tokenizer(source: Path, vocab_size: int, folder: Path) -> None:
    """No text gives the added tokens."""
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    vocab = tokenizer["model"]["vocab"]
    vocab |= {f"pad{index}": index for index in range(len(vocab), vocab_size)}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shutil.copyfile(source / "tokenizer_config.json", folder / "tokenizer_config.json")
