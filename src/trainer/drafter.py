"""What the training loop asks of each kind of drafter."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from lessons import Batch, Lessons

Tensors = dict[str, torch.Tensor]
Json = dict[str, Any]


class Drafter(ABC):
    file_name = "model.safetensors"
    learning_rate: float
    weights: Tensors  # those that are learned

    def __init__(self, lessons: Lessons, depth: int) -> None:
        self.lessons = lessons
        self.depth = depth
        self.width = lessons.recording.width

    @abstractmethod
    def outputs(self, batch: Batch) -> list[torch.Tensor]:
        """For each depth d from 1, what the head reads to guess token t + 1 + d at row t."""

    def loss(self, batch: Batch) -> torch.Tensor:
        outputs = enumerate(self.outputs(batch), 1)
        return torch.stack([self.lessons.loss(each, batch, depth) for depth, each in outputs]).sum()

    @abstractmethod
    def published(self, model: str) -> tuple[Tensors, Json]:
        """Its tensors and its config, as servers read them."""
