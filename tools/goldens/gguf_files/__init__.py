"""GGUF fixtures, and what independent programs make of them."""

from pathlib import Path
from typing import Any

import numpy as np

from goldens.files import FIXTURES

GGUF = FIXTURES / "gguf"


def hash_floats(values: Any) -> int:
    """FNV-1a over the words of float32 values. Both zeros count as one."""
    digest = 0x811C9DC5
    for word in (np.asarray(values, np.float32) + np.float32(0)).view(np.uint32).ravel().tolist():
        digest = (digest ^ word ^ word >> 16) * 0x01000193 % 2**32
    return digest


def finish(writer: Any, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    writer.write_header_to_file(path)
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
