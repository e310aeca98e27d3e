"""Quantizes one matrix with the code of each method's makers.

Each function gives the tensors that stand for the matrix, by the ending that replaces "weight" in
its name, and the values that they mean.
"""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.pack_quantized import pack_to_int32, unpack_from_int32
from compressed_tensors.quantization import QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from goldens.files import Tensors

Quantized = tuple[Tensors, torch.Tensor]


def import_alone(name: str) -> Any:
    """Without the __init__ of the packages above it, which would import models of another age."""
    parts = name.split(".")
    for package in (".".join(parts[:end]) for end in range(1, len(parts))):
        if package not in sys.modules:
            spec = importlib.util.find_spec(package)
            assert spec and spec.submodule_search_locations
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = list(spec.submodule_search_locations)
    return importlib.import_module(name)


def draw_integers(
    weight: torch.Tensor, bits: int, groups: torch.Tensor, zeros_from: int | None
) -> tuple[torch.nn.Linear, torch.Tensor, torch.Tensor]:
    """A linear whose weights lie on a grid, with the grid's scales and zeros."""
    shape = (weight.shape[0], int(groups.max()) + 1)
    scales = ((1 + torch.rand(shape)) * weight.std() * 2 / 2**bits).half().float()
    if zeros_from is None:
        zeros = torch.full(shape, 2 ** (bits - 1))
    else:
        zeros = torch.randint(zeros_from, 2**bits, shape)
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    levels = torch.randint(2**bits, weight.shape)
    linear.weight.data = scales[:, groups] * (levels - zeros[:, groups])
    return linear, scales, zeros.float()


def awq(weight: torch.Tensor, group: int) -> Quantized:
    groups = torch.arange(weight.shape[1]) // group
    linear, scales, zeros = draw_integers(weight, 4, groups, 0)
    packed = import_alone("awq.modules.linear.gemm").WQLinear_GEMM.from_linear(
        linear, 4, group, scales=scales.T, zeros=zeros.T
    )
    return dict(packed.state_dict()), linear.weight.data


def scattered_groups(inputs: int, group: int) -> torch.Tensor:
    """Alike for all matrices of a width, as for those that share their input."""
    return torch.randperm(inputs, generator=torch.Generator().manual_seed(inputs)) // group


def gptq(
    weight: torch.Tensor,
    bits: int,
    group: int,
    symmetric: bool = True,
    scattered: bool = False,
    v2: bool = False,
) -> Quantized:
    outputs, inputs = weight.shape
    groups = scattered_groups(inputs, group) if scattered else torch.arange(inputs) // group
    linear, scales, zeros = draw_integers(weight, bits, groups, None if symmetric else 0)
    kind = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear

    def pack(packed_zeros: torch.Tensor) -> Tensors:
        packed = kind(bits, group, inputs, outputs, bias=True)
        packed.pack(linear, scales, packed_zeros.clone(), groups.int())
        return dict(packed.state_dict()) | {"scales": packed.scales.half()}

    tensors = pack(zeros)
    if not symmetric:
        # AutoGPTQ cannot store a zero of 0. GPTQModel can: it keeps zeros as they are in its
        # second format, and subtracts this from each word for the first.
        ones = 0x11111111 if bits == 4 else 0x01010101
        tensors["qzeros"] = pack(zeros + 1)["qzeros"] - (0 if v2 else ones)
    return tensors, linear.weight.data


def extremes(weight: torch.Tensor, arguments: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """The least and the greatest weight of each block."""
    rows, columns = {
        "tensor": weight.shape,
        "channel": (1, weight.shape[1]),
        "block": arguments.block_structure,
    }.get(arguments.strategy, (1, arguments.group_size))
    blocks = [band.split(columns, 1) for band in weight.split(rows)]
    least = torch.stack([torch.stack([each.min() for each in band]) for band in blocks])
    most = torch.stack([torch.stack([each.max() for each in band]) for band in blocks])
    return (least[0], most[0]) if arguments.strategy == "tensor" else (least, most)


def compressed(
    weight: torch.Tensor, scheme: QuantizationScheme, dtype: torch.dtype = torch.bfloat16
) -> Quantized:
    arguments = scheme.weights
    weight = weight.to(dtype)
    state = {"weight": weight}
    factor = None
    if arguments.strategy == "tensor_group":
        factor = state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    scales, zeros = calculate_qparams(*extremes(weight, arguments), arguments, global_scale=factor)
    state |= {"weight_scale": scales, "weight_zero_point": zeros}
    compressor = BaseCompressor.get_value_from_registry(scheme.format)
    tensors = compressor.compress(state, scheme)
    # It works in the type of the scales, or of its FP4 table, and would round the products.
    wide = dict(tensors)
    if scales.dtype == dtype and tensors["weight_scale"].dtype == dtype:
        wide["weight_scale"] = scales.float()
    if factor is None:
        return tensors, compressor.decompress(wide, scheme)["weight"].float()
    unscaled = compressor.decompress(wide | {"weight_global_scale": torch.ones(1)}, scheme)
    return tensors, unscaled["weight"].float() / factor


def compressed_in_order(weight: torch.Tensor, scheme: QuantizationScheme) -> Quantized:
    """Activation order, as versions up to 0.12 stored it: groups are formed of sorted inputs."""
    groups = scattered_groups(weight.shape[1], scheme.weights.group_size)
    order = groups.argsort()
    tensors, values = compressed(weight[:, order], scheme)
    levels = unpack_from_int32(tensors["weight_packed"], 4, weight.shape)
    tensors["weight_packed"] = pack_to_int32(levels[:, order.argsort()], 4)
    return tensors | {"weight_g_idx": groups.int()}, values[:, order.argsort()]


def whole_fp8(weight: torch.Tensor, by_channel: bool = False, scale: str = "scale") -> Quantized:
    scales = (weight.abs().amax(1) if by_channel else weight.abs().max()) / 448
    levels = (weight / scales.reshape(-1, 1)).to(torch.float8_e4m3fn)
    tensors = {"weight": levels, f"weight_{scale}": scales, "input_scale": torch.tensor(0.5)}
    return tensors, levels.float() * scales.reshape(-1, 1)


def modelopt_nvfp4(weight: torch.Tensor) -> Quantized:
    torch.jit.script = lambda function: function  # which PyTorch has dropped
    kind = importlib.import_module("modelopt.torch.quantization.qtensor").NVFP4QTensor
    packed, scales, factor = kind.quantize(weight, 16)
    values = packed.dequantize(
        torch.float32, scale=scales, double_scale=factor, block_sizes={-1: 16}
    )
    tensors = {"weight": packed._quantized_data, "weight_scale": scales, "weight_scale_2": factor}
    return tensors | {"input_scale": torch.tensor(0.5)}, values


def mxfp4(stack: torch.Tensor) -> Quantized:
    shape = (*stack.shape[:-1], stack.shape[-1] // 32)
    blocks = torch.randint(256, (*shape, 16), dtype=torch.uint8)
    scales = torch.randint(120, 124, shape, dtype=torch.uint8)
    values = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).transpose(1, 2)
    return {"_blocks": blocks, "_scales": scales}, values
