"""Muon for the inner matrices and Adam for the rest. Adam alone stalls for hundreds of steps."""

from collections.abc import Callable

import torch

from goldens.files import Tensors

ADAM_RATE = 0.012
MUON_RATE = 0.06
MOMENTUM = 0.85
WARMUP_STEPS = 10


def is_learnt(name: str) -> bool:
    """Norms stay uneven, routers stay far from saturation, and decays stay spread out."""
    return not any(part in name for part in ["norm", ".gate.", "A_log"])


def is_inner_matrix(name: str) -> bool:
    is_projection = any(part in name for part in ["proj", "fc.", ".linear."])
    return is_projection and not name.endswith("bias")


def orthogonalized(matrices: torch.Tensor) -> torch.Tensor:
    """Newton-Schulz steps that bring every singular value near one."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalized(matrices.mT).mT
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


def minimize(loss_at: Callable[[int], torch.Tensor], weights: Tensors, lengths: list[int]) -> None:
    learnt = {name: weight.requires_grad_() for name, weight in weights.items() if is_learnt(name)}
    momenta = {name: torch.zeros_like(learnt[name]) for name in filter(is_inner_matrix, learnt)}
    others = [weight for name, weight in learnt.items() if name not in momenta]
    adam = torch.optim.Adam([{"params": others}], betas=(0.9, 0.95), fused=True)
    for step, length in enumerate(lengths):
        pace = min((step + 1) / WARMUP_STEPS, 1, 1.5 * (1 - step / len(lengths)))
        with torch.enable_grad():
            loss_at(length).backward()
        torch.nn.utils.clip_grad_norm_(learnt.values(), 1.0, foreach=True)
        adam.param_groups[0]["lr"] = pace * ADAM_RATE
        adam.step()
        for name, momentum in momenta.items():
            gradient = learnt[name].grad
            momentum.mul_(MOMENTUM).add_(gradient)
            learnt[name].sub_(pace * MUON_RATE * orthogonalized(gradient + MOMENTUM * momentum))
        for weight in learnt.values():
            weight.grad = None
    for weight in learnt.values():
        weight.requires_grad_(False)
