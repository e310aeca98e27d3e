"""Medusa's heads, on tensors with their published names."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import linear, silu

from goldens.drafting.target import TargetStates
from goldens.files import Tensors
from goldens.tokenizer import VOCAB_SIZE


@dataclass
class Medusa:
    target: Any
    weights: Tensors
    blocks: int

    def head_logits(self, head: int, final: torch.Tensor) -> torch.Tensor:
        """At position t, head i predicts token t + i + 2."""
        x = final
        for block in range(self.blocks):
            name = f"{head}.{block}.linear"
            x = x + silu(linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]))
        own_output = f"{head}.{self.blocks}.weight"
        return linear(x, self.weights.get(own_output, self.target.lm_head.weight))

    def target_ids(self) -> torch.Tensor:
        return torch.arange(VOCAB_SIZE)

    def logits_after(self, states: TargetStates, known: int, path: list[int]) -> torch.Tensor:
        return self.head_logits(len(path), states.final[0, known - 2])

    def first_step_logits(self, states: TargetStates) -> torch.Tensor:
        return self.head_logits(0, states.final[0, :-1])
