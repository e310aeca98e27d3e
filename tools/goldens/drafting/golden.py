"""A target's greedy output, and the trees that a drafter proposes along it."""

from typing import Any

import torch

from goldens.drafting.autoregressive import AutoregressiveDrafter
from goldens.drafting.layouts import WholeModel
from goldens.drafting.medusa import Medusa
from goldens.drafting.target import TargetStates, logits_of, states_of
from goldens.drafting.task import follow, the_rule
from goldens.files import Json, rounded
from goldens.prompts import MIN_MARGIN, routing_margin, routing_of

OUTPUT_TOKENS = 24
DRAFTED_VIEWS = 12
CHOICES = 3
ACCURACY_TOKENS = 200
END_OF_SEQUENCE = 2
MIN_TARGET_LEAD = 0.02
MIN_DRAFT_LEAD = 0.002

Drafter = AutoregressiveDrafter | Medusa | WholeModel


class UnsuitablePrompt(Exception):
    """The output ends, or holds a choice so close that rounding could change it."""


def greedy_output(model: Any, prompt: list[int]) -> list[int]:
    output: list[int] = []
    for _ in range(OUTPUT_TOKENS):
        logits, tokens = logits_of(model, prompt + output)[-1].topk(2)
        if logits[0] - logits[1] < MIN_TARGET_LEAD or tokens[0] == END_OF_SEQUENCE:
            raise UnsuitablePrompt
        output.append(int(tokens[0]))
    near_ties, _ = routing_of(model, prompt + output)
    if near_ties:
        raise UnsuitablePrompt
    return output


def refuse_near_tie_in_last_row(router: Any, _: object, output: tuple[torch.Tensor, ...]) -> None:
    logits, _, chosen = output
    if routing_margin(router, logits[-1:], chosen[-1:]) < MIN_MARGIN:
        raise UnsuitablePrompt


def draft_tree(drafter: Drafter, states: TargetStates, known: int) -> Json:
    tree = {}

    def visit(path: list[int], is_top_chain: bool) -> None:
        logprobs, ids = drafter.logits_after(states, known, path).log_softmax(-1).topk(CHOICES + 1)
        if -logprobs.diff().max() < MIN_DRAFT_LEAD:
            raise UnsuitablePrompt
        tokens = drafter.target_ids()[ids].tolist()
        tree[",".join(map(str, path))] = list(zip(tokens, rounded(logprobs), strict=True))[:CHOICES]
        if len(path) < 2:
            visit([*path, tokens[0]], is_top_chain)
            visit([*path, tokens[1]], False)
        elif len(path) == 2 and is_top_chain and not isinstance(drafter, Medusa):  # no fourth head
            visit([*path, tokens[0]], True)

    visit([], True)
    return tree


def drafts_along(drafter: Drafter, prompt: list[int]) -> Json:
    model = drafter.target
    output = greedy_output(model, prompt)
    states = states_of(model, torch.tensor([prompt + output]))
    # An MTP block runs in one of the target's layers, so these hooks see its router.
    routers = [module for name, module in model.named_modules() if name.endswith(".gate")]
    hooks = [router.register_forward_hook(refuse_near_tie_in_last_row) for router in routers]
    try:
        drafts = [draft_tree(drafter, states, len(prompt) + k + 1) for k in range(DRAFTED_VIEWS)]
    finally:
        for hook in hooks:
            hook.remove()
    return {"prompt": prompt, "output": output, "drafts": drafts}


def first_step_accuracy(drafter: AutoregressiveDrafter | Medusa, prompt: list[int]) -> float:
    continuation = follow(the_rule(), prompt, ACCURACY_TOKENS + 1)
    greedy = logits_of(drafter.target, prompt + continuation)[len(prompt) - 1 : -1].argmax(-1)
    assert greedy.tolist() == continuation, "the target does not follow the rule"
    states = states_of(drafter.target, torch.tensor([prompt + continuation[:-1]]))
    drafted = drafter.target_ids()[drafter.first_step_logits(states)[-ACCURACY_TOKENS:].argmax(-1)]
    return int((drafted == greedy[1:]).sum()) / ACCURACY_TOKENS
