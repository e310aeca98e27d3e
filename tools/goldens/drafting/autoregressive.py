"""What MTP and EAGLE share. Row t pairs a hidden state with token t + 1, at position t."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch

from goldens.drafting.target import TargetStates
from goldens.files import Tensors
from goldens.tokenizer import VOCAB_SIZE


@dataclass
class AutoregressiveDrafter(ABC):
    target: Any
    weights: Tensors

    @abstractmethod
    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        """For every row, the hidden state that is fed back."""

    def first_hidden(self, states: TargetStates) -> torch.Tensor:
        return states.final

    def logits(self, fed_back: torch.Tensor) -> torch.Tensor:
        return self.target.lm_head(fed_back)

    def target_ids(self) -> torch.Tensor:
        return torch.arange(VOCAB_SIZE)

    def logits_after(self, states: TargetStates, known: int, path: list[int]) -> torch.Tensor:
        """The target has run all but the last of `known` tokens, and `path` is drafted."""
        hidden = self.first_hidden(states)[:, : known - 1]
        next_tokens = states.tokens[:, 1:known]
        fed_back = self.run(hidden, next_tokens)[:, -1:]
        for token in path:
            hidden = torch.cat([hidden, fed_back], dim=1)
            next_tokens = torch.cat([next_tokens, torch.tensor([[token]])], dim=1)
            fed_back = self.run(hidden, next_tokens)[:, -1:]
        return self.logits(fed_back)[0, 0]

    def first_step_logits(self, states: TargetStates) -> torch.Tensor:
        """Row t predicts token t + 2."""
        return self.logits(self.run(self.first_hidden(states)[:, :-1], states.tokens[:, 1:]))[0]
