"""FP8 weights with an f32 scale for each block, as DeepSeek-V3 publishes them."""

import re

import torch

from goldens.files import Tensors

BLOCK_ROWS, BLOCK_COLUMNS = 16, 24  # small, so that tiny matrices have several ragged blocks
SCALE_SUFFIX = "_scale_inv"
FP8_CONFIG = {
    "quant_method": "fp8",
    "fmt": "e4m3",
    "activation_scheme": "dynamic",
    "weight_block_size": [BLOCK_ROWS, BLOCK_COLUMNS],
}


def scale_of_each_value(scales: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    spread = scales.repeat_interleave(BLOCK_ROWS, -2).repeat_interleave(BLOCK_COLUMNS, -1)
    return spread[..., : weight.shape[-2], : weight.shape[-1]]


def block_scales(weight: torch.Tensor) -> torch.Tensor:
    rows = [
        torch.stack([block.abs().amax((-2, -1)) for block in band.split(BLOCK_COLUMNS, -1)], -1)
        for band in weight.split(BLOCK_ROWS, -2)
    ]
    return torch.stack(rows, -2) / torch.finfo(torch.float8_e4m3fn).max


def quantize(tensors: Tensors, names: str) -> Tensors:
    stored = dict(tensors)
    for name, tensor in tensors.items():
        if re.search(names, name):
            weight = tensor.float()
            scales = block_scales(weight)
            stored[name] = (weight / scale_of_each_value(scales, weight)).to(torch.float8_e4m3fn)
            stored[name + SCALE_SUFFIX] = scales
    return stored


def dequantize(stored: Tensors) -> Tensors:
    tensors = {
        name: each.float() if each.is_floating_point() else each
        for name, each in stored.items()
        if SCALE_SUFFIX not in name
    }
    for name, weight in tensors.items():
        if name + SCALE_SUFFIX in stored:
            weight *= scale_of_each_value(stored[name + SCALE_SUFFIX], weight)
    return tensors
