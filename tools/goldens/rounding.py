"""How far plain rounding of the matrices that Tandem rounds moves a model from f32."""

from functools import partial
from typing import Any

import torch

from goldens.loading import logprobs_of

PRECISIONS = ["bf16", "int8", "int4"]
# Routers stay f32 too: they are not Linear modules.
KEPT_IN_F32 = {"shared_expert_gate", "in_proj_a", "in_proj_b"}
AT_LEAST_INT8 = {"lm_head", "kv_b_proj", "lora_A", "lora_B"}


def round_in_groups(x: torch.Tensor, precision: str) -> torch.Tensor:
    """Plain rounding, with a scale for every 32 values of a row: the rules of Q8_0 and Q4_0."""
    if precision == "bf16":
        return x.bfloat16().float()
    groups = []
    for group in x.split(32, dim=-1):
        extreme = group.gather(-1, group.abs().argmax(-1, keepdim=True))
        lowest, highest = (-127, 127) if precision == "int8" else (-8, 7)
        scale = torch.where(extreme == 0, 1.0, extreme / lowest)
        groups.append((group / scale).round().clamp(lowest, highest) * scale)
    return torch.cat(groups, dim=-1)


def run_experts_on_rounded_inputs(
    experts: Any, precision: str, x: torch.Tensor, chosen: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Stands in for the fused module, where no hook reaches the input of down_proj."""
    x = round_in_groups(x, precision)
    gate, up = torch.einsum("th,eih->tei", x, experts.gate_up_proj).chunk(2, dim=-1)
    inner = round_in_groups(experts.act_fn(gate) * up, precision)
    shares = torch.zeros(inner.shape[:2]).scatter(1, chosen, weights)
    return torch.einsum("tei,ehi->th", inner * shares[..., None], experts.down_proj)


def round_model(model: Any, precision: str) -> None:
    wider = "bf16" if precision == "bf16" else "int8"
    for name, module in model.named_modules():
        path = set(name.split("."))
        if isinstance(module, torch.nn.Linear) and not path & KEPT_IN_F32:
            weight = round_in_groups(module.weight, wider if path & AT_LEAST_INT8 else precision)
            module.weight = torch.nn.Parameter(weight)  # a new one: a tied embedding stays exact
            module.register_forward_pre_hook(lambda _, inputs: round_in_groups(inputs[0], wider))
        elif name.endswith(".experts"):
            for matrices in [module.gate_up_proj, module.down_proj]:
                matrices.copy_(round_in_groups(matrices, precision))
            module.forward = partial(run_experts_on_rounded_inputs, module, wider)


def divergence_by_position(
    model: Any, tokens: list[int], exact: torch.Tensor, precision: str
) -> torch.Tensor:
    """KL divergence from the exact logprobs. It leaves the model rounded."""
    round_model(model, precision)
    return (exact.exp() * (exact - logprobs_of(model, tokens))).sum(-1)
