"""Runs transformers' model on the processor, or only its first layers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from findings import CannotCompare, Json
from reference import Reference
from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    GgufConfig,
    PreTrainedModel,
)


def layers_of(module: Any) -> Any:
    """None unless it is the language model itself, rather than a wrapper or another tower."""
    if not isinstance(module, PreTrainedModel) or not hasattr(module.config, "vocab_size"):
        return None
    children = dict(module.named_children())
    return children.get("layers", children.get("h"))


def find_decoder(model: Any) -> Any:
    for module in model.modules():
        if layers_of(module) is not None:
            return module
    raise CannotCompare(f"cannot find the layers of transformers' {type(model).__name__}")


@contextmanager
def only_first_layers(count: int) -> Iterator[None]:
    """Drops the others before weights are read. A config with fewer would change some shapes."""
    post_init = PreTrainedModel.post_init

    def drop_layers(module: Any) -> None:
        if (layers := layers_of(module)) is not None:
            del layers[count:]
        post_init(module)

    with patch.object(PreTrainedModel, "post_init", drop_layers):
        yield


class ReferenceModel:
    def __init__(self, reference: Reference, precision: str) -> None:
        self.reference = reference
        self.dtype = torch.float32 if precision == "f32" else torch.bfloat16
        with reference.attempt("read the config"):
            self.config = AutoConfig.from_pretrained(reference.location, **reference.options)
        sees = type(self.config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        self.loader = AutoModelForImageTextToText if sees else AutoModelForCausalLM

    def require_whole_gguf(self, config: Json) -> None:
        """transformers' reader passes over some of a file's settings, without a word."""
        ours = config.get("rope_parameters", {})
        theirs = getattr(self.config, "rope_parameters", None) or {}
        lost = [key for key in ("attention_bias", "mlp_bias") if config.get(key)]
        lost = [key for key in lost if not getattr(self.config, key, True)]
        if ours.get("rope_type", "default") != "default" and theirs.get("rope_type") == "default":
            lost.append("RoPE scaling")
        if lost:
            raise self.reference.failure(f"read this file's {' and '.join(lost)}")

    def bytes_by_layers(self) -> list[int]:
        """Of its weights with no layer, with one, and so on."""
        trusts = self.reference.options["trust_remote_code"]
        with self.reference.attempt("build the model"), torch.device("meta"):
            model = self.loader.from_config(self.config, trust_remote_code=trusts)
        layers = [
            sum(map(torch.numel, each.parameters())) for each in layers_of(find_decoder(model))
        ]
        others = sum(map(torch.numel, model.parameters())) - sum(layers)
        return [int(each) * self.dtype.itemsize for each in np.cumsum([others, *layers])]

    def load(self, layers: int) -> Any:
        options = self.reference.options | {"dtype": self.dtype, "attn_implementation": "eager"}
        if self.reference.is_gguf:
            options["quantization_config"] = GgufConfig(dequantize=True)
        else:
            options |= {"config": self.config, "use_safetensors": True}
            if isinstance(quantization := getattr(self.config, "quantization_config", None), dict):
                quantization["dequantize"] = True
        with self.reference.attempt("load the weights"), only_first_layers(layers):
            model, loading = self.loader.from_pretrained(
                self.reference.location, output_loading_info=True, **options
            )
        self.require_whole(model, loading, layers)
        if self.dtype == torch.float32:
            for parameter in model.parameters():  # some formats unpack to bf16
                if parameter.dtype == torch.bfloat16:
                    parameter.data = parameter.data.float()
        return model

    def require_whole(self, model: Any, loading: Json, layers: int) -> None:
        """transformers would go on with random weights, or without a quantized tensor's scales."""
        own = {id(each) for each in find_decoder(model).parameters()}
        used = {name for name, each in model.named_parameters() if id(each) in own}
        if missing := sorted(set(loading["missing_keys"]) & (used | {"lm_head.weight"})):
            raise self.reference.failure(f"find {len(missing)} tensors, such as {missing[0]}")
        for name in sorted(loading["unexpected_keys"]):
            layer = re.match(r"model\.(?:language_model\.)?layers\.(\d+)\..*scale", name)
            if layer and int(layer[1]) < layers:
                raise self.reference.failure(f"use the tensor {name}")

    def trace(
        self, tokens: list[int], layers: int, scored_tokens: Any, file: Path
    ) -> tuple[Any, Any]:
        """States and logprobs, as in a ModelTrace."""
        model = self.load(layers)
        decoder = find_decoder(model)
        width = decoder.config.hidden_size
        states = np.memmap(file, np.float32, "w+", shape=(len(tokens), layers + 1, width))
        seen = set()

        def keep(index: int, state: Any) -> None:
            # Of a looped layer the first pass counts, and of several residual streams the first.
            if index not in seen:
                states[:, index] = state.reshape(len(tokens), -1)[:, :width].float().numpy()
            seen.add(index)

        def keep_input(index: int, _: Any, arguments: Any, named: Any) -> None:
            keep(index, arguments[0] if arguments else named["hidden_states"])

        with self.reference.attempt("run the model"), torch.no_grad():
            for index, layer in enumerate(layers_of(decoder)):
                layer.register_forward_pre_hook(partial(keep_input, index), with_kwargs=True)
            decoder.register_forward_hook(lambda *call: keep(layers, call[2][0]))
            logits = model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0]
            logprobs = [
                row.double().log_softmax(-1)[scored].numpy()
                for row, scored in zip(logits, scored_tokens, strict=False)
            ]
        return states, np.array(logprobs)
