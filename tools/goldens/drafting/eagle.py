"""EAGLE-1 and EAGLE-3, on tensors with their published names."""

from dataclasses import dataclass

import torch
from torch.nn.functional import embedding, linear, scaled_dot_product_attention, silu

from goldens.drafting.autoregressive import AutoregressiveDrafter
from goldens.drafting.target import TargetStates
from goldens.files import Json


def rotate(heads: torch.Tensor, theta: float) -> torch.Tensor:
    length, size = heads.shape[-2:]
    angles = torch.arange(length)[:, None] * theta ** (-torch.arange(0, size, 2) / size)
    cos, sin = angles.cos(), angles.sin()
    low, high = heads.chunk(2, dim=-1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1)


@dataclass
class Eagle(AutoregressiveDrafter):
    config: Json

    def project(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        mean_square = x.square().mean(-1, keepdim=True)
        scaled = x * (mean_square + self.config["rms_norm_eps"]).rsqrt()
        return scaled * self.weights[f"{name}.weight"]

    def attention(self, layer: str, x: torch.Tensor) -> torch.Tensor:
        q, k, v = (
            self.project(f"{layer}.self_attn.{kind}_proj", x)
            .unflatten(-1, (-1, self.config["head_dim"]))
            .transpose(1, 2)
            for kind in "qkv"
        )
        theta = self.config["rope_theta"]
        mixed = scaled_dot_product_attention(
            rotate(q, theta), rotate(k, theta), v, is_causal=True, enable_gqa=True
        )
        return self.project(f"{layer}.self_attn.o_proj", mixed.transpose(1, 2).flatten(2))

    def block(self, layer: str, residual: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
        x = residual + self.attention(layer, attended)
        normed = self.norm(f"{layer}.post_attention_layernorm", x)
        gate = silu(self.project(f"{layer}.mlp.gate_proj", normed))
        inner = gate * self.project(f"{layer}.mlp.up_proj", normed)
        return x + self.project(f"{layer}.mlp.down_proj", inner)


class Eagle1(Eagle):
    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        embedded = embedding(next_tokens, self.weights["embed_tokens.weight"])
        x = self.project("fc", torch.cat([embedded, hidden], dim=-1))
        return self.block("layers.0", x, x)


class Eagle3(Eagle):
    def first_hidden(self, states: TargetStates) -> torch.Tensor:
        layers = self.target.config.num_hidden_layers
        taps = states.entering_layers[:, :, [2, layers // 2, layers - 3]]
        return self.project("fc", taps.flatten(2))

    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        both = [
            self.norm("midlayer.input_layernorm", self.target.model.embed_tokens(next_tokens)),
            self.norm("midlayer.hidden_norm", hidden),
        ]
        return self.block("midlayer", hidden, torch.cat(both, dim=-1))

    def logits(self, fed_back: torch.Tensor) -> torch.Tensor:
        return self.project("lm_head", self.norm("norm", fed_back))

    def target_ids(self) -> torch.Tensor:
        offsets = self.weights["d2t"].long()
        return torch.arange(len(offsets)) + offsets
