"""Random blocks of every type that the gguf package unpacks, with a hash of what it gives."""

from typing import Any

import gguf
import numpy as np

from goldens.gguf_files import GGUF, finish, hash_floats

WITH_LEVELS = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 NVFP4"
WITH_GRIDS = "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S"
OTHERS = "TQ1_0 TQ2_0 F16 BF16"
COLUMNS = 1024


def draw_rows(kind: Any, rows: int, generator: np.random.Generator) -> Any:
    values, size = gguf.GGML_QUANT_SIZES[kind]
    count = rows * COLUMNS // values
    blocks = generator.integers(0, 256, (2 * count, size), np.uint8)
    with np.errstate(all="ignore"):
        finite = np.isfinite(gguf.dequantize(blocks, kind)).all(1)
    return blocks[finite][:count].reshape(rows, -1)


def write_types() -> None:
    generator = np.random.default_rng(0)
    writer = gguf.GGUFWriter(None, "none")
    for name in f"{WITH_LEVELS} {WITH_GRIDS} {OTHERS}".split():
        kind = gguf.GGMLQuantizationType[name]
        # Enough to meet nearly every point of a grid.
        rows = draw_rows(kind, 64 if name in WITH_GRIDS.split() else 4, generator)
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_uint32(name, hash_floats(gguf.dequantize(rows, kind)))
    finish(writer, GGUF / "types.gguf")
