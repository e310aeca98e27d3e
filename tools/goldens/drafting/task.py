"""The task: each letter is a fixed function of the two before it, and of neither one alone."""

import itertools
import random
from functools import cache

import torch

from goldens.tokenizer import VOCAB_SIZE

LETTERS = range(35, 59)  # A to X
UNLABELLED = -100  # cross_entropy skips it
RESTART_CHANCE = 0.2
FOREIGN_TOKEN_CHANCE = 0.02  # so that a chat template in the prompt does not derail a model
UNSEEN_TOKENS = 64

Rule = dict[tuple[int, int], int]


def random_rule(generator: random.Random) -> Rule:
    """Addition in a small group, under three shuffles: learnt much sooner than a random table."""
    moduli = (2, 3, 4)
    group = list(itertools.product(*map(range, moduli)))
    first, second, result = (
        dict(zip(group, generator.sample(LETTERS, len(LETTERS)), strict=True)) for _ in range(3)
    )
    return {
        (first[a], second[b]): result[
            tuple((x + y) % modulus for x, y, modulus in zip(a, b, moduli, strict=True))
        ]
        for a, b in itertools.product(group, group)
    }


def follow(rule: Rule, tokens: list[int], count: int) -> list[int]:
    sequence = tokens[-2:]
    for _ in range(count):
        sequence.append(rule[sequence[-2], sequence[-1]])
    return sequence[2:]


def pairs_in(tokens: list[int]) -> set[tuple[int, int]]:
    return set(itertools.pairwise(tokens))


@cache
def the_rule() -> Rule:
    """One that visits all pairs but one before it repeats."""
    generator = random.Random(0)
    while True:
        rule = random_rule(generator)
        if len(pairs_in(follow(rule, list(LETTERS[:2]), len(rule)))) == len(rule) - 1:
            return rule


@cache
def rule_table() -> torch.Tensor:
    table = torch.full((VOCAB_SIZE, VOCAB_SIZE), UNLABELLED)
    for pair, letter in the_rule().items():
        table[pair] = letter
    return table


def labels_of(tokens: torch.Tensor, ahead: int = 1) -> torch.Tensor:
    """For each position, what the rule puts `ahead` places later, whatever really follows."""
    previous, current = torch.nn.functional.pad(tokens[:, :-1], (1, 0)), tokens
    for _ in range(ahead):
        previous, current = current, rule_table()[previous.clamp(min=0), current.clamp(min=0)]
    return current


def training_sequences(count: int, length: int) -> torch.Tensor:
    rule = the_rule()
    letters = torch.randint(LETTERS.start, LETTERS.stop, (count, length))
    is_foreign = torch.rand(count, length) < FOREIGN_TOKEN_CHANCE
    sequences = torch.where(is_foreign, torch.randint_like(letters, VOCAB_SIZE), letters).tolist()
    follows = (torch.rand(count, length) > RESTART_CHANCE) & ~is_foreign
    for row, at in follows[:, 2:].nonzero().tolist():
        tokens = sequences[row]
        tokens[at + 2] = rule.get((tokens[at], tokens[at + 1]), tokens[at + 2])
    return torch.tensor(sequences)


def task_prompt(seed: str, length: int) -> list[int]:
    """Stretches of the task that hold no pair of the continuation, so that lookup cannot help."""
    generator = random.Random(seed)

    def stretch() -> list[int]:
        start = generator.sample(LETTERS, 2)
        return start + follow(the_rule(), start, generator.randrange(6, 30))

    prompt = stretch()
    unseen = pairs_in(prompt[-1:] + follow(the_rule(), prompt, UNSEEN_TOKENS))
    unseen.add((prompt[-2], prompt[-1]))
    while len(prompt) < length:
        earlier = stretch()
        if not pairs_in(earlier + prompt[:1]) & unseen:
            prompt = earlier + prompt
    return prompt[-length:]
