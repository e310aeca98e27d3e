"""What a drafter reads from its target."""

from dataclasses import dataclass
from typing import Any

import torch

from goldens.mtp_layouts import backbone_of


@dataclass
class TargetStates:
    """All are [sequence, position, ...]."""

    tokens: torch.Tensor
    final: torch.Tensor  # after the final norm
    entering_layers: torch.Tensor  # [sequence, position, layer, width]
    leaving_layers: torch.Tensor  # the last of them


def states_of(model: Any, tokens: torch.Tensor) -> TargetStates:
    backbone = backbone_of(model)
    entering: list[torch.Tensor] = []
    hooks = [
        layer.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0]))
        for layer in backbone.layers
    ]
    leaving: list[Any] = []
    hooks.append(backbone.layers[-1].register_forward_hook(lambda *call: leaving.append(call[2])))
    final = backbone(input_ids=tokens, use_cache=False).last_hidden_state
    for hook in hooks:
        hook.remove()
    return TargetStates(tokens, final, torch.stack(entering, dim=2), leaving[0])


def logits_of(model: Any, tokens: list[int]) -> torch.Tensor:
    return model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0]
