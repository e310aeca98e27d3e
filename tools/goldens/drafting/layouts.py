"""Further published kinds of drafter, as plain PyTorch on tensors with their published names."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import embedding, scaled_dot_product_attention

from goldens.drafting.eagle import Eagle, rotate
from goldens.drafting.target import TargetStates, logits_of
from goldens.files import Json
from goldens.tokenizer import VOCAB_SIZE


@dataclass
class QwenLike(Eagle):
    """`config` has the layers' keys and the drafter's own."""

    def heads(self, layer: str, kind: str, x: torch.Tensor) -> torch.Tensor:
        heads = self.project(f"{layer}.self_attn.{kind}_proj", x)
        heads = heads.unflatten(-1, (-1, self.config["head_dim"])).transpose(1, 2)
        if f"{layer}.self_attn.{kind}_norm.weight" in self.weights:
            heads = self.norm(f"{layer}.self_attn.{kind}_norm", heads)
        return heads if kind == "v" else rotate(heads, self.config["rope_theta"])

    def slides(self, layer: str) -> bool:
        types = self.config.get("layer_types")
        return bool(types and types[int(layer.rpartition(".")[2])] == "sliding_attention")

    def attend(self, layer: str, x: torch.Tensor, seen: torch.Tensor) -> torch.Tensor:
        q, k, v = (self.heads(layer, kind, x) for kind in "qkv")
        mixed = scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)
        return self.project(f"{layer}.self_attn.o_proj", mixed.transpose(1, 2).flatten(2))

    def attention(self, layer: str, x: torch.Tensor) -> torch.Tensor:
        back = torch.arange(x.shape[1])[:, None] - torch.arange(x.shape[1])
        window = self.config["sliding_window"] if self.slides(layer) else x.shape[1]
        return self.attend(layer, x, (back >= 0) & (back < window))

    def plain_layer(self, layer: str, x: torch.Tensor) -> torch.Tensor:
        return self.block(layer, x, self.norm(f"{layer}.input_layernorm", x))

    def embed(self, tokens: torch.Tensor) -> torch.Tensor:
        table = self.weights.get("embed_tokens.weight", self.target.model.embed_tokens.weight)
        return embedding(tokens, table)

    def head(self, x: torch.Tensor) -> torch.Tensor:
        own = "lm_head.weight" in self.weights
        return self.project("lm_head", x) if own else self.target.lm_head(x)

    def target_ids(self) -> torch.Tensor:
        offsets = self.weights.get("d2t", torch.zeros(VOCAB_SIZE)).long()
        return torch.arange(len(offsets)) + offsets


class Eagle31(QwenLike):
    def first_hidden(self, states: TargetStates) -> torch.Tensor:
        layers = self.target.config.num_hidden_layers
        ids = self.config.get("eagle_aux_hidden_state_layer_ids", [2, layers // 2, layers - 3])
        taps = list(states.entering_layers[:, :, ids].unbind(2))
        if self.config.get("fc_norm"):
            taps = [self.norm(f"fc_norm.{index}", tap) for index, tap in enumerate(taps)]
        joined = torch.cat(taps, -1)
        return self.project(
            "fc", self.norm("input_norm", joined) if self.config.get("norm_before_fc") else joined
        )

    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        normed = self.norm("layers.0.hidden_norm", hidden)
        both = torch.cat(
            [self.norm("layers.0.input_layernorm", self.embed(next_tokens)), normed], -1
        )
        x = self.block(
            "layers.0", normed if self.config.get("norm_before_residual") else hidden, both
        )
        for index in range(1, self.config["num_hidden_layers"]):
            x = self.plain_layer(f"layers.{index}", x)
        return self.norm("norm", x) if self.config.get("norm_output") else x

    def logits(self, fed_back: torch.Tensor) -> torch.Tensor:
        return self.head(
            fed_back if self.config.get("norm_output") else self.norm("norm", fed_back)
        )


class AttachedMtp(QwenLike):
    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        layer = "mtp_layers.0"
        both = [
            self.norm(f"{layer}.token_layernorm", self.embed(next_tokens)),
            self.norm(f"{layer}.hidden_layernorm", hidden),
        ]
        x = self.plain_layer(layer, self.project(f"{layer}.input_proj", torch.cat(both, -1)))
        return self.norm(f"{layer}.final_layernorm", x)


class Dflash(QwenLike):
    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        raise TypeError("DFlash feeds nothing back")

    def attention(self, layer: str, x: torch.Tensor) -> torch.Tensor:
        """Of the block's rows, over the context and the block."""
        both = torch.cat([self.context, x], 1)
        seen = torch.ones(both.shape[1], both.shape[1], dtype=torch.bool)
        if self.slides(layer):
            seen[:, : max(0, self.context.shape[1] - self.config["sliding_window"])] = False
            seen = seen if self.config.get("sliding_window_non_causal") else seen.tril()
        return self.attend(layer, both, seen)[:, -x.shape[1] :]

    def logits_after(self, states: TargetStates, known: int, path: list[int]) -> torch.Tensor:
        keys: Json = self.config | self.config.get("dflash_config", {})
        ids = keys.get("aux_hidden_state_layer_ids") or [
            each + 1 for each in keys["target_layer_ids"]
        ]
        taps = states.entering_layers[:, : known - 1, ids].flatten(2)
        self.context = self.norm("hidden_norm", self.project("fc", taps))
        masks = [keys["mask_token_id"]] * (keys["block_size"] - 1)
        x = self.embed(torch.tensor([[int(states.tokens[0, known - 1]), *masks]]))
        for index in range(keys["num_hidden_layers"]):
            x = self.plain_layer(f"layers.{index}", x)
        row = len(path) + (0 if keys.get("sample_from_anchor") else 1)
        return self.head(self.norm("norm", x))[0, row]


@dataclass
class WholeModel:
    target: Any
    model: Any

    def logits_after(self, states: TargetStates, known: int, path: list[int]) -> torch.Tensor:
        return logits_of(self.model, states.tokens[0, :known].tolist() + path)[-1]

    def target_ids(self) -> torch.Tensor:
        return torch.arange(VOCAB_SIZE)
