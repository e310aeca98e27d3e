"""Reads JSON, and reads and writes safetensors files of bf16 values."""

import json
import math
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from shapes import Shapes

# numpy has no bf16, so such values are held as uint16.
Tensors = dict[str, NDArray[Any]]


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def as_f32(values: NDArray[Any]) -> NDArray[np.float32]:
    if values.dtype != np.uint16:
        return values
    bits = values.astype(np.uint32, order="C")
    bits <<= 16
    return bits.view(np.float32)


def map_bf16_tensors(path: Path) -> Tensors:
    data = np.memmap(path, mode="r")
    start = 8 + struct.unpack("<Q", data[:8].tobytes())[0]
    return {
        name: data[start:][slice(*entry["data_offsets"])].view(np.uint16).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start].tobytes()).items()
        if name != "__metadata__"
    }


def write_bf16_tensors(
    path: Path, shapes: Shapes, values_of: Callable[[str], NDArray[np.float32]]
) -> None:
    """Holds one tensor at a time."""
    header, offset = {}, 0
    for name, shape in shapes.items():
        end = offset + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name in shapes:
            (values_of(name).view(np.uint32) >> 16).astype(np.uint16).tofile(file)
