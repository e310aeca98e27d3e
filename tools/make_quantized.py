"""Remakes tests/fixtures/quantized: a model of one layer for each way to store quantized weights.

Beside each lies expected.safetensors: for each quantized matrix, its product with a fixed vector,
and transformers' logprobs for the model with the values that the makers' code gives.
It needs requirements-goldens.txt and requirements-quantized.txt.
"""

import shutil
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme
from goldens import quantizers
from goldens.files import FIXTURES, Json, write_config
from goldens.quantizers import Quantized, awq, compressed, gptq, whole_fp8
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

QUANTIZED = FIXTURES / "quantized"
TOKENS = list(range(3, 23))
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "vocab_size": 40,
    "max_position_embeddings": 256,
    "initializer_range": 0.1,
}
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 32}

Quantizer = Callable[[torch.Tensor], Quantized]


def write_case(name: str, settings: Json, quantize: Quantizer, **changes: Any) -> None:
    torch.manual_seed(0)
    family = "qwen3_moe" if "num_experts" in changes else "llama"
    config = AutoConfig.for_model(family, **(SHAPE | changes))
    model = AutoModelForCausalLM.from_config(config).eval()
    stored, expected = {}, {}
    for key, weight in model.state_dict().items():
        weight.copy_(weight.bfloat16())
        if not (".experts." in key if family == "qwen3_moe" else key.endswith("_proj.weight")):
            stored[key] = weight.bfloat16()
            continue
        tensors, values = quantize(weight.clone())
        weight.copy_(values)
        stored |= {key.removesuffix("weight") + end: each for end, each in tensors.items()}
        probe = 1 + torch.arange(values.shape[-1]).double() * 37 % 101
        expected[key] = (values.double() @ probe).float()
    expected["logprobs"] = model(torch.tensor([TOKENS])).logits[0, -1].log_softmax(-1)

    folder = QUANTIZED / name
    folder.mkdir(parents=True)
    if "producer" in settings:
        write_config(folder / "hf_quant_config.json", settings)
    else:
        config.quantization_config = settings
    write_config(folder / "config.json", config.to_diff_dict())
    for file, tensors in (("model", stored), ("expected", expected)):
        contiguous = {key: each.contiguous() for key, each in tensors.items()}
        save_file(contiguous, folder / f"{file}.safetensors")


def write_gptq_cases() -> None:
    def case(name: str, quantize: Quantizer, vocab_size: int = 40, **keys: Any) -> None:
        settings = {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": True} | keys
        write_case(name, settings, quantize, vocab_size=vocab_size)

    four = partial(gptq, bits=4, group=32)
    case("gptq", partial(four, group=64), group_size=64)
    case("gptq_zeros", partial(four, symmetric=False), sym=False)
    case("gptq_v2", partial(four, symmetric=False, v2=True), sym=False, checkpoint_format="gptq_v2")
    # With room for the tokenizer of the tiny models, so that it can be served.
    case("gptq_act_order", partial(four, scattered=True), 331, desc_act=True)
    case("gptq_groups_of_16", partial(four, group=16, scattered=True), group_size=16, desc_act=True)
    case("gptq_int8", partial(gptq, bits=8, group=160), bits=8, group_size=-1)
    case("gptq_int8_zeros", partial(four, bits=8, symmetric=False), bits=8, sym=False)
    case(
        "gptq_dynamic",
        lambda weight: gptq(weight, 8, 64) if weight.shape[1] == 160 else four(weight),
        dynamic={r"+:.*\.down_proj": {"bits": 8, "group_size": 64}},
    )


def scheme_of(preset: str, layout: str, **changes: Any) -> Any:
    scheme = preset_name_to_scheme(preset, ["Linear"])
    scheme.weights = scheme.weights.model_copy(update=changes)
    scheme.format = layout
    return scheme


def settings_of(*schemes: Any) -> Json:
    config = QuantizationConfig(
        config_groups={f"group_{index}": each for index, each in enumerate(schemes)},
        format=schemes[0].format if len(schemes) == 1 else "mixed-precision",
        quantization_status="compressed",
        ignore=["lm_head"],
    )
    return dict(config.model_dump(mode="json"))


def write_compressed_cases() -> None:
    packed = "pack-quantized"
    four = scheme_of("W4A16", packed, group_size=32)
    with_zeros = scheme_of("W4A16_ASYM", packed, group_size=32)
    for name, scheme in {
        "w4a16": four,
        "w4a16_zeros": with_zeros,
        "w3a16": scheme_of("W3A16", packed, group_size=32),
        "w6a16_zeros": scheme_of("W6A16", packed, group_size=32, symmetric=False),
        "w8a16": scheme_of("W8A16", packed, strategy="channel", group_size=None),
        "w8a8": scheme_of("W8A8", "int-quantized"),
        "fp8_tensor": scheme_of("FP8", "float-quantized"),
        "fp8_channel": scheme_of("FP8_DYNAMIC", "float-quantized"),
        "fp8_block": scheme_of("FP8_BLOCK", "float-quantized", block_structure=[24, 48]),
        "nvfp4": scheme_of("NVFP4A16", "nvfp4-pack-quantized"),
        "mxfp4": scheme_of("MXFP4A16", "mxfp4-pack-quantized"),
        "mxfp8": scheme_of("MXFP8A16", "mxfp8-quantized"),
    }.items():
        write_case(f"ct_{name}", settings_of(scheme), partial(compressed, scheme=scheme))
    write_case(
        "ct_f32_scales", settings_of(four), partial(compressed, scheme=four, dtype=torch.float32)
    )
    in_order = settings_of(with_zeros)
    in_order["config_groups"]["group_0"]["weights"]["actorder"] = "group"
    write_case("ct_act_order", in_order, partial(quantizers.compressed_in_order, scheme=with_zeros))
    eight = scheme_of("W8A16", packed, group_size=32, strategy="group")
    write_case(
        "ct_mixed",
        settings_of(four, eight),
        lambda weight: compressed(weight, eight if len(weight) == 32 else four, torch.float16),
    )


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    shutil.rmtree(QUANTIZED, ignore_errors=True)
    gemm = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}
    write_case("awq", gemm, partial(awq, group=32))
    write_gptq_cases()
    write_compressed_cases()
    write_case("fp8_tensor", {"quant_method": "fp8", "activation_scheme": "static"}, whole_fp8)
    write_case(
        "fp8_tensor_inv",
        {"quant_method": "fp8", "weight_block_size": None},
        partial(whole_fp8, scale="scale_inv"),
    )
    write_case("modelopt_fp8", {"quant_method": "modelopt", "quant_algo": "FP8"}, whole_fp8)
    write_case(
        "modelopt_fp8_channel",
        {"quant_method": "modelopt", "quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"},
        partial(whole_fp8, by_channel=True),
    )
    write_case(
        "modelopt_nvfp4",
        {"producer": {"name": "modelopt"}, "quantization": {"quant_algo": "NVFP4"}},
        quantizers.modelopt_nvfp4,
    )
    write_case("mxfp4", {"quant_method": "mxfp4"}, quantizers.mxfp4, **EXPERTS)


if __name__ == "__main__":
    main()
