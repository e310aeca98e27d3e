"""How far plain rounding of the matrices that Tandem rounds moves a model from f32."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from goldens.loading import logprobs_of

PRECISIONS = ["bf16", "int8", "int4"]
GRIDS = 8
# Routers that are not Linear modules stay f32 too.
KEPT_IN_F32 = {
    "shared_expert_gate",
    "in_proj_a",
    "in_proj_b",
    "in_proj_ba",
    "router",
    "weights_proj",
}
AT_LEAST_INT8 = {"lm_head", "kv_b_proj", "lora_A", "lora_B"}


@dataclass(frozen=True)
class Grid:
    """A tiny model's divergence moves by a third from one grid to another that is just as fine."""

    precision: str
    variant: int  # 0 is the usual one

    def at_least_int8(self) -> "Grid":
        return replace(self, precision="int8") if self.precision == "int4" else self

    def round(self, x: torch.Tensor) -> torch.Tensor:
        """Plain rounding, with a scale for every 32 values of a row: Q8_0's and Q4_0's rules."""
        if self.precision == "bf16":
            shift = 1 if torch.equal(x.bfloat16().float(), x) else 1 + self.variant / GRIDS
            return (x * shift).bfloat16().float() / shift
        groups = []
        for group in x.split(32, dim=-1):
            extreme = group.gather(-1, group.abs().argmax(-1, keepdim=True))
            lowest, highest = (-127, 127) if self.precision == "int8" else (-8, 7)
            scale = torch.where(extreme == 0, 1.0, extreme / lowest) * (1 + 0.003 * self.variant)
            groups.append((group / scale).round().clamp(lowest, highest) * scale)
        return torch.cat(groups, dim=-1)


def expert_matrices(experts: Any) -> list[torch.Tensor]:
    """As [experts, outputs, inputs]."""
    stored = [experts.gate_up_proj, experts.down_proj]
    return [each.mT for each in stored] if experts.is_transposed else stored


def run_experts_on_rounded_inputs(
    experts: Any, grid: Grid, x: torch.Tensor, chosen: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Stands in for the fused module, where no hook reaches the input of down_proj."""
    gate_up, down = expert_matrices(experts)
    both = torch.einsum("th,eih->tei", grid.round(x), gate_up)
    inner = grid.round(experts._apply_gate(both + getattr(experts, "gate_up_proj_bias", 0)))
    shares = torch.zeros(inner.shape[:2]).scatter(1, chosen, weights)
    mixed = torch.einsum("tei,ehi->th", inner * shares[..., None], down)
    return mixed + shares @ experts.down_proj_bias if experts.has_bias else mixed


def round_model(model: Any, grid: Grid) -> None:
    wider = grid.at_least_int8()
    for name, module in model.named_modules():
        path = set(name.split("."))
        if isinstance(module, torch.nn.Linear) and not path & KEPT_IN_F32:
            weight = (wider if path & AT_LEAST_INT8 else grid).round(module.weight)
            module.weight = torch.nn.Parameter(weight)  # a new one: a tied embedding stays exact
            module.register_forward_pre_hook(lambda _, inputs: wider.round(inputs[0]))
        elif isinstance(module, Conv1D):
            module.weight.copy_(grid.round(module.weight.T).T)
            module.register_forward_pre_hook(lambda _, inputs: wider.round(inputs[0]))
        elif name.endswith(".experts"):
            for matrices in expert_matrices(module):
                matrices.copy_(grid.round(matrices))
            module.forward = partial(run_experts_on_rounded_inputs, module, wider)


def divergences_by_grid(
    model: Any, tokens: list[int], exact: torch.Tensor, precision: str
) -> torch.Tensor:
    """KL divergence from the exact logprobs, a row for each grid, a column for each token."""
    rows = []
    for variant in range(GRIDS):
        rounded = deepcopy(model)
        round_model(rounded, Grid(precision, variant))
        rows.append((exact.exp() * (exact - logprobs_of(rounded, tokens))).sum(-1))
    return torch.stack(rows)
