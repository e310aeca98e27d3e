"""What the GPU's check and benchmark share. Like them, it needs no package but PyTorch."""

import json
import math
import os
import struct
from pathlib import Path

import torch
from configs import Config
from padded_tokenizer import write_padded_tokenizer
from shapes import tensor_shapes

TOKENIZER = Path(__file__).parents[1] / "tests" / "fixtures" / "models" / "llama"


def environment(kit: Path) -> dict[str, str]:
    """For the programs that `tools/gpu.sh` has unpacked."""
    libraries = f"{kit / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    return {**os.environ, "LD_LIBRARY_PATH": libraries}


def draw(name: str, shape: tuple[int, ...]) -> torch.Tensor:
    values = torch.empty(shape, dtype=torch.bfloat16, device="cuda")
    if name.endswith("embed_tokens.weight"):
        return values.normal_(0, 0.5)  # a faint one would send all tokens to the same experts
    return values.normal_(1 if name.endswith("norm.weight") else 0, 0.02)


def write_checkpoint(config: Config, folder: Path) -> None:
    """With random weights, which the GPU draws far sooner than the processor would."""
    shapes = tensor_shapes(config)
    header = {}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    torch.manual_seed(0)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name, shape in shapes.items():
            file.write(draw(name, tuple(shape)).view(torch.uint8).cpu().numpy().data)
    torch.cuda.empty_cache()
    write_padded_tokenizer(TOKENIZER, config["vocab_size"], folder)
    (folder / "config.json").write_text(json.dumps(config))
