"""EAGLE-3.1, in the layout of the speculators library."""

import torch
from drafter import Json, Tensors
from layer_drafter import Cached, LayerDrafter, levelling
from lessons import Batch, Lessons


class Eagle3(LayerDrafter):
    layer = "layers.0"
    model_type = "llama"

    def __init__(self, lessons: Lessons, depth: int) -> None:
        super().__init__(lessons, depth, attended_width=2 * lessons.recording.width)
        self.taps = len(lessons.recording.entering)
        self.add_linear("fc", self.width, self.taps * self.width)
        for tap in range(self.taps):
            self.weights[f"fc_norm.{tap}.weight"] = levelling(lessons.usual_states[:, tap])
        self.weights[f"{self.layer}.input_layernorm.weight"] = levelling(lessons.usual_embeddings)
        self.weights[f"{self.layer}.hidden_norm.weight"] = torch.ones(self.width)
        self.weights["norm.weight"] = torch.ones(self.width)
        # What is fed back stays level, and the head gives each dimension the model's scale.
        self.final_scales = self.final_scales.to(lessons.device)

    def first_state(self, batch: Batch) -> torch.Tensor:
        taps = [self.norm(f"fc_norm.{tap}", batch.states[:, :, tap]) for tap in range(self.taps)]
        return self.project("fc", torch.cat(taps, -1))

    def step(self, embeddings: torch.Tensor, state: torch.Tensor, cached: Cached) -> torch.Tensor:
        if cached:
            state = state / self.final_scales
        state = self.norm(f"{self.layer}.hidden_norm", state)
        both = torch.cat([self.norm(f"{self.layer}.input_layernorm", embeddings), state], -1)
        return self.norm("norm", self.block(state, both, cached)) * self.final_scales

    def published(self, model: str) -> tuple[Tensors, Json]:
        tokens = self.lessons.tokens
        guessable = torch.zeros(self.lessons.recording.vocab_size, dtype=torch.bool)
        guessable[tokens] = True
        ends = {
            "lm_head.weight": self.lessons.head * self.final_scales,
            "d2t": tokens - torch.arange(len(tokens)),
            "t2d": guessable,
        }
        return self.weights | ends, self.library_config("eagle3", model) | {
            "architectures": ["Eagle3Speculator"],
            "draft_vocab_size": len(tokens),
            "eagle_aux_hidden_state_layer_ids": self.lessons.recording.entering,
            "fc_norm": True,
            "norm_before_residual": True,
            "norm_output": True,
        }
