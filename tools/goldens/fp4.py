"""Experts in the four- and eight-bit floats that gpt-oss and Inkling are published in."""

import re

import torch
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from goldens.files import Tensors

FP4_RMS = 2.9  # of its sixteen values


def random_bytes(*shape: int, low: int = 0, high: int = 256) -> torch.Tensor:
    return torch.randint(low, high, shape, dtype=torch.uint8)


def with_mxfp4_experts(tensors: Tensors) -> Tensors:
    """Random levels take the place of gpt-oss's [experts, inputs, outputs] matrices."""
    stored = dict(tensors)
    for name in [name for name in tensors if re.search(r"experts\.\w+_proj$", name)]:
        experts, inputs, outputs = stored.pop(name).shape
        stored[name + "_blocks"] = random_bytes(experts, outputs, inputs // 32, 16)
        stored[name + "_scales"] = random_bytes(experts, outputs, inputs // 32, low=121, high=124)
    return stored


def without_mxfp4(stored: Tensors) -> Tensors:
    tensors = dict(stored)
    for name in [name.removesuffix("_blocks") for name in stored if name.endswith("_blocks")]:
        blocks, scales = tensors.pop(name + "_blocks"), tensors.pop(name + "_scales")
        tensors[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    return tensors


def with_inkling_experts(tensors: Tensors) -> Tensors:
    """NVFP4 in the first layer and MXFP8 in the second. transformers reads both as it loads."""
    stored = dict(tensors)
    for name, weight in tensors.items():
        if not re.search(r"layers\.[01]\.mlp\.experts\.", name):
            continue
        experts, outputs, inputs = weight.shape
        if ".layers.0." in name:
            stored[name] = random_bytes(experts, outputs, inputs // 2)
            scales = 1 + torch.rand(experts, outputs, inputs // 16)
            stored[name + "_scale"] = (100 * scales).to(torch.float8_e4m3fn)
            stored[name + "_outer_scale_denominator"] = torch.full([experts], 2688.0)
            size = 2688 / (150 * FP4_RMS * inputs**0.5)
            stored[name + "_amax"] = size * (0.7 + 0.6 * torch.rand(experts))
        else:
            exponents = random_bytes(experts, outputs, inputs // 32, low=119, high=122)
            scales = torch.exp2(exponents.float() - 127).repeat_interleave(32, -1)
            stored[name] = (weight.float() / scales).to(torch.float8_e4m3fn)
            stored[name + "_scale"] = exponents
    return stored
