"""Hidden states and logprobs, given both sides' numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from findings import Finding, Verdict


@dataclass(frozen=True)
class Tolerance:
    state: float  # of a token's hidden state: the difference's length over the state's
    outliers: float  # the share of tokens that may exceed that, as where a router nearly ties
    logprob: float  # on average


TOLERANCES = {
    "exact": Tolerance(1e-3, 0.02, 1e-3),
    "8-bit": Tolerance(0.1, 0.25, 0.25),
    "4-bit": Tolerance(0.5, 0.25, 1.0),
}


def relative_errors(ours: Any, theirs: Any) -> Any:
    """Of each token. What is not finite counts as infinitely wrong."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    with np.errstate(all="ignore"):
        lengths = np.maximum(np.linalg.norm(theirs, axis=-1), 1e-30)
        errors = np.linalg.norm(ours - theirs, axis=-1) / lengths
    return np.where(np.isnan(errors), np.inf, errors)


def name_parts(layers: int) -> list[str]:
    """What makes each state."""
    names = ["the embedding", *(f"layer {layer}" for layer in range(layers))]
    names[-1] += " or the final norm"
    return names


def check_layers(ours: Any, theirs: Any, tolerance: Tolerance) -> Finding:
    if ours.shape != theirs.shape:
        return Finding("layers", Verdict.DIFFERS, f"in shape: {ours.shape}, not {theirs.shape}")
    parts = name_parts(ours.shape[1] - 1)
    errors = [relative_errors(ours[:, i], theirs[:, i]) for i in range(len(parts))]
    usual = [np.quantile(each, 1 - tolerance.outliers, method="lower") for each in errors]
    first = next((i for i, error in enumerate(usual) if error > tolerance.state), None)
    if first is None:
        summary = f"relative error of {max(usual):.1e} at worst, within {tolerance.state:g}"
        return Finding("layers", Verdict.AGREES, summary)
    wrong = np.flatnonzero(errors[first] > tolerance.state)
    summary = f"first in {parts[first]}, for {len(wrong)} tokens from position {wrong[0]}"
    around = range(max(first - 2, 0), min(first + 3, len(parts)))
    details = [f"relative error of {usual[i]:.1e} behind {parts[i]}" for i in around]
    return Finding("layers", Verdict.DIFFERS, summary, details)


def check_logprobs(ours: Any, theirs: Any, tolerance: Tolerance) -> Finding:
    errors = np.abs(ours - theirs)
    summary = f"by {errors.mean():.1e} on average and {errors.max():.1e} at most"
    if errors.mean() <= tolerance.logprob:
        return Finding("logprobs", Verdict.AGREES, f"off {summary}")
    return Finding("logprobs", Verdict.DIFFERS, f"{summary}; {tolerance.logprob:g} is allowed")
