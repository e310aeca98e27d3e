"""Random prompts on which no router comes near a tie, which rounding could break either way."""

import random
from typing import Any

import torch

from goldens.loading import logprobs_of
from goldens.tokenizer import VOCAB_SIZE

MIN_MARGIN = 1e-4


def margin_after(scores: torch.Tensor, count: int) -> torch.Tensor:
    best = scores.topk(count + 1).values
    return best[:, -2] - best[:, -1]


def routing_margin(router: Any, logits: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    """For each token, the least lead in score of a chosen group or expert over a rejected one."""
    biased = hasattr(router, "e_score_correction_bias")
    scores = logits.sigmoid() + router.e_score_correction_bias if biased else logits.softmax(-1)
    margin = torch.ones(len(scores))
    if biased or getattr(router, "topk_method", None) == "group_limited_greedy":
        groups = scores.unflatten(-1, (router.num_group, -1))
        group_scores = groups.topk(2 if biased else 1).values.sum(-1)
        margin = margin_after(group_scores, router.topk_group)
        rejected = group_scores < group_scores.topk(router.topk_group).values[:, -1:]
        scores = groups.masked_fill(rejected[..., None], -torch.inf).flatten(1)
    margin = margin.minimum(margin_after(scores, router.top_k))
    agrees = (scores.topk(router.top_k).indices.sort().values == chosen.sort().values).all(-1)
    assert agrees[margin >= MIN_MARGIN].all(), "these scores are not the router's"
    return margin


def routers_of(model: Any) -> list[Any]:
    return [module for name, module in model.named_modules() if name.endswith((".gate", ".router"))]


def routing_of(model: Any, tokens: list[int]) -> tuple[list[int], bool]:
    """The positions with a near-tie, and whether every expert of every layer was chosen."""
    margins = torch.ones(len(tokens))
    all_used = []

    def record(router: Any, _: object, output: tuple[torch.Tensor, ...]) -> None:
        logits, _, chosen = output
        margins.copy_(margins.minimum(routing_margin(router, logits, chosen)))
        all_used.append(len(chosen.unique()) == router.num_experts)

    hooks = [router.register_forward_hook(record) for router in routers_of(model)]
    logprobs_of(model, tokens)
    for hook in hooks:
        hook.remove()
    return (margins < MIN_MARGIN).nonzero().flatten().tolist(), all(all_used)


def prompt_for(model: Any, seed: str, length: int) -> list[int]:
    generator = random.Random(seed)
    tokens = [generator.randrange(VOCAB_SIZE) for _ in range(length)]
    while True:
        near_ties, all_experts_used = routing_of(model, tokens)
        if not near_ties:
            assert all_experts_used, f"{seed} leaves an expert unused"
            return tokens
        # Only the first, because a new token changes the scores of all that follow it.
        tokens[near_ties[0]] = generator.randrange(VOCAB_SIZE)
