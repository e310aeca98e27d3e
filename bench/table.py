"""Prints results as the rows of a Markdown table."""

from collections.abc import Callable
from statistics import median


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def interleave(
    title: str, pairs: int, ours: Callable[[int], float], theirs: Callable[[int], float]
) -> None:
    """Each side is given the pair's number, and they take turns to go first."""
    rates: dict[Callable[[int], float], list[float]] = {ours: [], theirs: []}
    for pair in range(1, pairs + 1):
        for side in [ours, theirs] if pair % 2 else [theirs, ours]:
            rates[side].append(side(pair))
    ratios = [our / their for our, their in zip(rates[ours], rates[theirs], strict=True)]
    spread = f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
    row(title, f"{median(rates[ours]):.1f}", f"{median(rates[theirs]):.1f}", spread)
