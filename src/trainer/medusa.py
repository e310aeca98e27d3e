"""Medusa heads that share the model's output matrix, in TGI's layout."""

import torch
from drafter import Drafter, Json, Tensors
from lessons import Batch, Lessons
from torch.nn.functional import linear, silu

BLOCKS = 3  # a head of three is right a tenth more often than a head of one
WHITENING_FLOOR = 0.01


class Medusa(Drafter):
    file_name = "medusa_lm_head.safetensors"
    learning_rate = 1.5e-3

    def __init__(self, lessons: Lessons, depth: int) -> None:
        super().__init__(lessons, depth)
        # A few directions dominate hidden states, which slows learning along all the others.
        final = lessons.usual_states[:, -1].to(lessons.device)
        self.mean = final.mean(0)
        variances, directions = torch.linalg.eigh(final.T.cov())
        scales = (variances.clamp(0) + WHITENING_FLOOR * variances.median().clamp(1e-6)).rsqrt()
        self.whitening = directions * scales @ directions.T
        self.weights = {}
        for name in (f"{head}.{block}.linear" for head in range(depth) for block in range(BLOCKS)):
            self.weights[f"{name}.weight"] = torch.zeros(self.width, self.width)
            self.weights[f"{name}.bias"] = torch.zeros(self.width)

    def outputs(self, batch: Batch) -> list[torch.Tensor]:
        outputs = []
        for head in range(self.depth):
            x = batch.states[:, :, -1]
            for name in (f"{head}.{block}.linear" for block in range(BLOCKS)):
                whitened = (x - self.mean) @ self.whitening
                x = x + silu(
                    linear(whitened, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])
                )
            outputs.append(x)
        return outputs

    def published(self, model: str) -> tuple[Tensors, Json]:
        tensors = {}
        for name in (each.removesuffix(".bias") for each in self.weights if each.endswith(".bias")):
            folded = tensors[f"{name}.weight"] = self.weights[f"{name}.weight"] @ self.whitening
            tensors[f"{name}.bias"] = self.weights[f"{name}.bias"] - folded @ self.mean
        return tensors, {
            "base_model_name_or_path": model,
            "medusa_num_heads": self.depth,
            "medusa_num_layers": BLOCKS,
            "draft_token_ids": self.lessons.tokens.tolist(),
        }
