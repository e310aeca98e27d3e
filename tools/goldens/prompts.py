"""Random prompts on which no router or indexer comes so near a tie that rounding could tip it."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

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
    if hasattr(router, "per_expert_scale"):  # Gemma's gives probabilities
        logits = logits.log()
    count = chosen.shape[-1]
    scores = logits.sigmoid() + router.e_score_correction_bias if biased else logits.softmax(-1)
    margin = torch.ones(len(scores))
    grouped = biased or getattr(router, "topk_method", None) == "group_limited_greedy"
    if grouped and getattr(router, "num_group", 1) > 1:
        groups = scores.unflatten(-1, (router.num_group, -1))
        group_scores = groups.topk(2 if biased else 1).values.sum(-1)
        margin = margin_after(group_scores, router.topk_group)
        rejected = group_scores < group_scores.topk(router.topk_group).values[:, -1:]
        scores = groups.masked_fill(rejected[..., None], -torch.inf).flatten(1)
    margin = margin.minimum(margin_after(scores, count))
    agrees = (scores.topk(count).indices.sort().values == chosen.sort().values).all(-1)
    assert agrees[margin >= MIN_MARGIN].all(), "these scores are not the router's"
    return margin


def routers_of(model: Any) -> list[Any]:
    return [module for name, module in model.named_modules() if name.endswith((".gate", ".router"))]


@contextmanager
def watching_indexers(model: Any, margins: torch.Tensor) -> Iterator[None]:
    """Lowers each token's margin to the lead of its last chosen key over the first rejected one."""
    (source,) = {
        type(each).__module__ for each in model.modules() if "Indexer" in type(each).__name__
    } or {__name__}
    select: Any = getattr(sys.modules[source], "select_topk_indices", None)

    def record(scores: torch.Tensor, budget: int) -> torch.Tensor:
        if scores.shape[-1] > budget:
            lead = margin_after(scores[0], budget).nan_to_num(nan=1.0)
            margins.copy_(margins.minimum(lead))
        return select(scores, budget)

    with mock.patch(source + ".select_topk_indices", record, create=True):
        yield


def routing_of(model: Any, tokens: list[int]) -> tuple[list[int], bool]:
    """The positions with a near-tie, and whether every expert of every layer was chosen."""
    margins = torch.ones(len(tokens))
    all_used = []

    def record(router: Any, _: object, output: tuple[torch.Tensor, ...]) -> None:
        logits, _, chosen = output
        margins.copy_(margins.minimum(routing_margin(router, logits, chosen)))
        all_used.append(len(chosen.unique()) == logits.shape[-1])

    hooks = [router.register_forward_hook(record) for router in routers_of(model)]
    with watching_indexers(model, margins):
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
