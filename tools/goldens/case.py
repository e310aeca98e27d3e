"""One golden: a checkpoint, what is changed about it, and what transformers then computes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from peft import PeftModel

from goldens.files import ADAPTERS, Json, rounded
from goldens.loading import load_model, logprobs_of
from goldens.prompts import prompt_for
from goldens.rounding import PRECISIONS, divergences_by_grid

MIN_MEAN_CHANGE = 0.02  # twenty times the tolerance of the test


@dataclass
class Case:
    name: str
    model: str
    adapter: str | None = None
    config: Json | None = None  # a merge patch for config.json
    flags: Json = field(default_factory=dict)
    prompt_tokens: int = 560
    # For where transformers needs telling differently from Tandem: these replace `config`.
    reference_config: Json | None = None
    reference_edit: Callable[[Any], None] | None = None


def load_reference(case: Case) -> Any:
    if case.reference_edit:
        model = load_model(case.model)
        case.reference_edit(model)
    else:
        model = load_model(case.model, case.reference_config or case.config)
    if case.adapter:
        return PeftModel.from_pretrained(model, ADAPTERS / case.model / case.adapter)
    return model


def simpler_cases(case: Case) -> list[Case]:
    """What an implementation that ignored a part of the case would compute."""
    simpler = [replace(case, adapter=None)] if case.adapter else []
    if case.config or case.reference_config:
        simpler.append(Case(case.name, case.model, case.adapter))
    return simpler


def rounding_figures(case: Case, tokens: list[int], exact: torch.Tensor) -> Json:
    divergences = {
        precision: divergences_by_grid(load_reference(case), tokens, exact, precision)
        for precision in PRECISIONS
    }
    quartiles = torch.tensor([0.25, 0.5, 0.75])
    return {
        "plain_rounding_divergence": {
            precision: float(each[0].mean()) for precision, each in divergences.items()
        },
        "plain_rounding_quartiles": {
            precision: each.quantile(quartiles, dim=1).amax(1).tolist()
            for precision, each in divergences.items()
        },
    }


def golden_of(case: Case) -> Json:
    model = load_reference(case)
    tokens = prompt_for(model, case.model, case.prompt_tokens)
    logprobs = logprobs_of(model, tokens)
    for simpler in simpler_cases(case):
        change = float((logprobs - logprobs_of(load_reference(simpler), tokens)).abs().mean())
        assert change > MIN_MEAN_CHANGE, f"{case.name} moves the logprobs by only {change}"

    is_variant = bool(case.config or case.flags)
    last = len(tokens) - 1
    full_positions = [17, last] if is_variant else [0, 17, 256, last]
    settings = {"model": case.model, "adapter": case.adapter, "config": case.config, **case.flags}
    return {
        **{key: value for key, value in settings.items() if value is not None},
        "tokens": tokens,
        "next_token_logprobs": rounded(logprobs[range(last), tokens[1:]]),
        "all_logprobs": {position: rounded(logprobs[position]) for position in full_positions},
        **({} if is_variant else rounding_figures(case, tokens, logprobs)),
    }
