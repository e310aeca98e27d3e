"""A layer for multi-token prediction beside any model, in the layout of the speculators library."""

import torch
from drafter import Json, Tensors
from layer_drafter import Cached, LayerDrafter, levelling
from lessons import Batch, Lessons


class Mtp(LayerDrafter):
    layer = "mtp_layers.0"
    model_type = "qwen3"

    def __init__(self, lessons: Lessons, depth: int) -> None:
        super().__init__(lessons, depth, attended_width=lessons.recording.width)
        self.add_linear(f"{self.layer}.input_proj", self.width, 2 * self.width)
        for name, weights in {
            "token_layernorm": levelling(lessons.usual_embeddings),
            "hidden_layernorm": levelling(lessons.usual_states[:, -1]),
            "input_layernorm": torch.ones(self.width),
            "self_attn.q_norm": torch.ones(self.head_size),
            "self_attn.k_norm": torch.ones(self.head_size),
            "final_layernorm": self.final_scales.clone(),
        }.items():
            self.weights[f"{self.layer}.{name}.weight"] = weights

    def first_state(self, batch: Batch) -> torch.Tensor:
        return batch.states[:, :, -1]

    def step(self, embeddings: torch.Tensor, state: torch.Tensor, cached: Cached) -> torch.Tensor:
        embeddings = self.norm(f"{self.layer}.token_layernorm", embeddings)
        state = self.norm(f"{self.layer}.hidden_layernorm", state)
        x = self.project(f"{self.layer}.input_proj", torch.cat([embeddings, state], -1))
        x = self.block(x, self.norm(f"{self.layer}.input_layernorm", x), cached)
        return self.norm(f"{self.layer}.final_layernorm", x)

    def published(self, model: str) -> tuple[Tensors, Json]:
        return self.weights, self.library_config("mtp", model) | {
            "architectures": ["MTPDraftModel"],
            "num_nextn_predict_layers": 1,
            "draft_token_ids": self.lessons.tokens.tolist(),
        }
