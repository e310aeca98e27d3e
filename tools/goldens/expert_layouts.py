"""Converts between transformers' fused experts and the published matrix for each expert."""

import torch

from goldens.files import Tensors

SWIGLU = ("gate_proj", "up_proj", "down_proj")


def split_experts(fused: Tensors, projections: tuple[str, str, str] = SWIGLU) -> Tensors:
    tensors = dict(fused)
    for prefix in [name.removesuffix("gate_up_proj") for name in fused if "gate_up_proj" in name]:
        gate, up = tensors.pop(prefix + "gate_up_proj").chunk(2, dim=1)
        down = tensors.pop(prefix + "down_proj")
        for projection, experts in zip(projections, [gate, up, down], strict=True):
            for index, matrix in enumerate(experts):
                tensors[f"{prefix}{index}.{projection}.weight"] = matrix.clone()
    return tensors


def fuse_experts(split: Tensors) -> Tensors:
    tensors = dict(split)
    first = "0.gate_proj.weight"
    for prefix in [name.removesuffix(first) for name in split if name.endswith("experts." + first)]:
        count = sum(name.startswith(prefix) for name in split) // len(SWIGLU)
        gate, up, down = (
            torch.stack([tensors.pop(f"{prefix}{i}.{projection}.weight") for i in range(count)])
            for projection in SWIGLU
        )
        tensors[prefix + "gate_up_proj"] = torch.cat([gate, up], dim=1)
        tensors[prefix + "down_proj"] = down
    return tensors
