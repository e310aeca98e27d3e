"""The GGUF fixtures, and changed copies of them that the gguf package writes."""

from pathlib import Path

import gguf
from program import REPO

GGUF = REPO / "tests" / "fixtures" / "gguf"
LLAMA = GGUF / "llama.gguf"
PARTS = sorted(GGUF.glob("parts-*.gguf"))


def write_gguf(path: Path, keys: dict, tensors: dict | None = None) -> Path:
    """A tensor is its data and its type."""
    writer = gguf.GGUFWriter(path, keys["general.architecture"])
    for key, value in keys.items():
        if value is not None and not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (data, kind) in (tensors or {}).items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def read_gguf(path: Path) -> tuple[dict, dict]:
    reader = gguf.GGUFReader(path)
    keys = {name: field.contents() for name, field in reader.fields.items()}
    return keys, {tensor.name: (tensor.data, tensor.tensor_type) for tensor in reader.tensors}
