"""Writes a GGUF file of random weights. Blocks are drawn as they are stored, which is quick."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
BLOCK = 32  # weights
# A tensor repeats this many blocks. It is prime, so that rows and experts differ.
DRAWN_BLOCKS = 262_147
Q8_0, MXFP4, F32 = (gguf.GGMLQuantizationType[name] for name in ("Q8_0", "MXFP4", "F32"))
RANDOM = np.random.default_rng(0)


def q8_0_blocks(deviation: float) -> NDArray[np.uint8]:
    blocks = RANDOM.integers(-127, 128, (DRAWN_BLOCKS, 2 + BLOCK), np.int8).view(np.uint8)
    blocks[:, :2] = np.array([deviation / 73.6], np.float16).view(np.uint8)
    return blocks


def mxfp4_blocks(deviation: float) -> NDArray[np.uint8]:
    blocks = RANDOM.integers(0, 256, (DRAWN_BLOCKS, 1 + BLOCK // 2), np.uint8)
    blocks[:, 0] = 128 + round(math.log2(deviation / 5.85))
    return blocks


@dataclass
class Tensor:
    shape: Shape
    kind: Any
    draw: Callable[[], NDArray[Any]]

    @property
    def bytes(self) -> int:
        values, size = gguf.GGML_QUANT_SIZES[self.kind]
        return int(math.prod(self.shape) // values * size)


def matrix(*shape: int, gain: float = 1, kind: Any = Q8_0) -> Tensor:
    """Its outputs are `gain` times as large as its inputs."""
    deviation = gain / math.sqrt(shape[-1])
    if kind == F32:
        return Tensor(shape, F32, lambda: deviation * RANDOM.standard_normal(shape, np.float32))
    blocks = q8_0_blocks if kind == Q8_0 else mxfp4_blocks

    def draw() -> NDArray[np.uint8]:
        drawn = blocks(deviation)
        return np.resize(drawn, (math.prod(shape) // BLOCK, drawn.shape[1]))

    return Tensor(shape, kind, draw)


def filled(value: Any, *shape: int) -> Tensor:
    return Tensor(shape, F32, lambda: np.full(shape, value, np.float32))


@dataclass
class Model:
    architecture: str
    keys: dict[str, Any]  # without the architecture's name
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def add_layer(self, layer: int, tensors: dict[str, Tensor]) -> None:
        self.tensors |= {f"blk.{layer}.{name}": tensor for name, tensor in tensors.items()}

    @property
    def vocabulary(self) -> int:
        return self.tensors["token_embd.weight"].shape[0]


def add_tokenizer(writer: Any, size: int) -> None:
    """Prompts are ids, so any words will do."""
    spelled = [*range(33, 127), *range(161, 173), *range(174, 324)]  # the 256 bytes, as in GPT-2
    tokens = [*map(chr, spelled), "ab", "<|endoftext|>"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_eos_token_id(len(tokens) - 1)
    writer.add_bos_token_id(len(tokens) - 1)
    writer.add_token_list(tokens + [f"w{index}" for index in range(len(tokens), size)])
    writer.add_token_merges(["a b"])


def write_model(model: Model, path: Path) -> None:
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, model.architecture)
    for name, value in model.keys.items():
        kind = gguf.GGUFValueType.get_type(value)
        kind = gguf.GGUFValueType.UINT32 if kind == gguf.GGUFValueType.INT32 else kind
        writer.add_key_value(f"{model.architecture}.{name}", value, kind)
    add_tokenizer(writer, model.vocabulary)
    for name, tensor in model.tensors.items():
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), tensor.bytes, tensor.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in model.tensors.values():
        writer.write_tensor_data(tensor.draw())
    writer.close()
    partial.rename(path)
    os.sync()  # so that no write-back runs beside a measurement
