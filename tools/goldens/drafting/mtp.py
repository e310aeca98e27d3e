"""The MTP layers that models are published with."""

from copy import deepcopy
from typing import Any

import torch
from torch.func import functional_call
from torch.nn.functional import linear
from transformers.masking_utils import create_compression_mask
from transformers.modeling_layers import MtpLayerHC

from goldens.drafting.autoregressive import AutoregressiveDrafter
from goldens.drafting.target import TargetStates
from goldens.files import Tensors
from goldens.mtp_layouts import BLOCK, backbone_of, layer_like_mtp_block, with_new_prefixes


def mask_for(config: Any, x: torch.Tensor) -> torch.Tensor:
    if hasattr(config, "index_group_size"):
        return create_compression_mask(
            config=config, inputs_embeds=x, attention_mask=None, cache=None
        )
    return torch.full((1, 1, x.shape[1], x.shape[1]), -torch.inf).triu(1)


class Mtp(AutoregressiveDrafter):
    """Runs the target's own kinds of norm and layer, with the MTP layer's weights."""

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weights = {"weight": self.weights[f"{name}.weight"]}
        return functional_call(backbone_of(self.target).norm, weights, x, strict=True)

    def block(self, x: torch.Tensor) -> torch.Tensor:
        length = x.shape[1]
        rotations = backbone_of(self.target).rotary_emb(x, torch.arange(length)[None])
        output = functional_call(
            layer_like_mtp_block(self.target),
            with_new_prefixes(self.weights, {BLOCK: ""}),
            x,
            {"position_embeddings": rotations, "attention_mask": mask_for(self.target.config, x)},
            strict=True,
        )
        return output[0] if isinstance(output, tuple) else output

    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        embedded = backbone_of(self.target).embed_tokens(next_tokens)
        both = [self.norm("embedding_norm", embedded), self.norm("hidden_norm", hidden)]
        x = linear(torch.cat(both, dim=-1), self.weights["projection.weight"])
        return self.norm("final_norm", self.block(x))


class StreamMtp(AutoregressiveDrafter):
    """Qwen4's, in transformers' own class, but attending to all keys as Tandem's does."""

    def __init__(self, target: Any, weights: Tensors) -> None:
        super().__init__(target, weights)
        backbone = backbone_of(target)
        self.config = deepcopy(target.config)
        self.config.indexer_budget = 512
        like = layer_like_mtp_block(target).self_attn
        kinds = type(backbone.layers[0]), type(like.q_norm), type(backbone.hyper_connection_mixer)
        self.layer: Any = MtpLayerHC(self.config, *kinds, like.layer_idx)
        names = {
            "embedding_norm.": "enorm.",
            "hidden_norm.": "hnorm.",
            "token_projection.": "e_proj.",
            "hidden_projection.": "h_proj.",
            "mixer.": "hyper_connection_mixer.",
            BLOCK: "mtp_block.",
        }
        self.layer.load_state_dict(with_new_prefixes(weights, names))
        # The streams are fed back, so they are mixed only for the head.
        self.mixer = self.layer.hyper_connection_mixer
        self.layer.hyper_connection_mixer = torch.nn.Identity()

    def first_hidden(self, states: TargetStates) -> torch.Tensor:
        return states.leaving_layers

    def logits(self, fed_back: torch.Tensor) -> torch.Tensor:
        return self.target.lm_head(self.mixer(fed_back))

    def run(self, hidden: torch.Tensor, next_tokens: torch.Tensor) -> torch.Tensor:
        backbone = backbone_of(self.target)
        embedded = backbone.embed_tokens(next_tokens)
        positions = torch.arange(hidden.shape[1]).expand(3, 1, -1)
        rotations = backbone.rotary_emb(embedded, positions)
        return self.layer(embedded, hidden, rotations, mask_for(self.config, embedded), None, None)
