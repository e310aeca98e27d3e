"""The MTP layer of DeepSeek-V3 and Qwen3.5."""

import torch
from torch.func import functional_call
from torch.nn.functional import linear

from goldens.drafting.autoregressive import AutoregressiveDrafter
from goldens.mtp_layouts import BLOCK, backbone_of, layer_like_mtp_block, with_new_prefixes


class Mtp(AutoregressiveDrafter):
    """Runs the target's own kinds of norm and layer, with the MTP layer's weights."""

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weights = {"weight": self.weights[f"{name}.weight"]}
        return functional_call(backbone_of(self.target).norm, weights, x, strict=True)

    def block(self, x: torch.Tensor) -> torch.Tensor:
        length = x.shape[1]
        rotations = backbone_of(self.target).rotary_emb(x, torch.arange(length)[None])
        mask = torch.full((1, 1, length, length), -torch.inf).triu(1)
        return functional_call(
            layer_like_mtp_block(self.target),
            with_new_prefixes(self.weights, {BLOCK: ""}),
            x,
            {"position_embeddings": rotations, "attention_mask": mask},
            strict=True,
        )

    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        embedded = backbone_of(self.target).embed_tokens(next_tokens)
        both = [self.norm("embedding_norm", embedded), self.norm("hidden_norm", hidden)]
        x = linear(torch.cat(both, dim=-1), self.weights["projection.weight"])
        return self.norm("final_norm", self.block(x))
