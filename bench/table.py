"""Prints results as the rows of a Markdown table."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import TypeVar

# Is given the round's number, and returns a rate.
Side = Callable[[int], float]
Rate = TypeVar("Rate")


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def spread(values: Sequence[float], unit: str = "×", digits: int = 2) -> str:
    middle, low, high = (f"{pick(values):.{digits}f}" for pick in (median, min, max))
    return f"{middle}{unit} ({low} to {high})"


def take_turns(rounds: int, sides: Sequence[Callable[[int], Rate]]) -> list[list[Rate]]:
    """Each side's rates. Every other round runs backwards."""
    rates: list[list[Rate]] = [[] for _ in sides]
    order = list(zip(sides, rates, strict=True))
    for number in range(1, rounds + 1):
        for side, found in order if number % 2 else order[::-1]:
            found.append(side(number))
    return rates


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [our / their for our, their in zip(ours, theirs, strict=True)]


def ratio_row(title: str, ours: Sequence[float], theirs: Sequence[float]) -> None:
    row(title, f"{median(ours):.1f}", f"{median(theirs):.1f}", spread(ratios(ours, theirs)))


def interleave(title: str, pairs: int, ours: Side, theirs: Side) -> None:
    ratio_row(title, *take_turns(pairs, [ours, theirs]))
