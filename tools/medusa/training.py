"""Fits Medusa heads to hidden states, over the frequent tokens only."""

from dataclasses import dataclass

import torch
from torch.nn.functional import linear, silu

from medusa.states import States

COVERAGE = 0.97
BATCH_ROWS = 256
CHUNK_ROWS = 2048
LEARNING_RATE = 1e-3
TEACHER_TOKENS = 8
TEACHER_TEMPERATURE = 0.5
WHITENING_FLOOR = 0.01


@dataclass
class Vocabulary:
    ids: torch.Tensor
    lm_head: torch.Tensor


@dataclass
class Block:
    weight: torch.Tensor
    bias: torch.Tensor


@dataclass
class Head:
    blocks: list[Block]

    def __call__(self, hidden: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            hidden = hidden + silu(linear(hidden, block.weight, block.bias))
        return hidden


def frequent_tokens(tokens: torch.Tensor, lm_head: torch.Tensor) -> Vocabulary:
    counts, ids = tokens.bincount().sort(descending=True, stable=True)
    size = int((counts.cumsum(0) < COVERAGE * len(tokens)).sum()) + 1
    ids = ids[:size].sort().values
    return Vocabulary(ids, lm_head[ids])


def accuracy(
    head: Head, distance: int, states: States, vocabulary: Vocabulary
) -> tuple[float, float]:
    """Top-1 and top-3. A token outside the vocabulary is a miss."""
    rows = states.rows_followed_by(distance)
    logits = (head(states.hidden[chunk]) @ vocabulary.lm_head.T for chunk in rows.split(CHUNK_ROWS))
    guesses = vocabulary.ids[torch.cat([each.topk(3).indices for each in logits])]
    hits = (guesses == states.tokens[rows + distance, None]).float().mean(0)
    return float(hits[0]), float(hits.sum())


class Trainer:
    def __init__(self, states: States, vocabulary: Vocabulary) -> None:
        self.states = states
        self.lm_head = vocabulary.lm_head
        self.draftable = torch.isin(states.tokens, vocabulary.ids)

        # The model's own few best tokens teach more for each row than the one that it chose.
        chunks = states.hidden.split(CHUNK_ROWS)
        best = [(chunk @ self.lm_head.T).topk(TEACHER_TOKENS) for chunk in chunks]
        self.targets = torch.cat([each.indices for each in best])
        self.shares = (torch.cat([each.values for each in best]) / TEACHER_TEMPERATURE).softmax(1)

        # A few directions dominate hidden states, which slows learning along all the others.
        self.mean = states.hidden.mean(0)
        variances, directions = torch.linalg.eigh(states.hidden.T.cov())
        scales = (variances + WHITENING_FLOOR * variances.median()).rsqrt()
        self.whitening = directions * scales @ directions.T

    def loss_gradient(self, outputs: torch.Tensor, target_rows: torch.Tensor) -> torch.Tensor:
        """Of the cross-entropy. Autograd would pass over the logits several more times."""
        errors = (outputs @ self.lm_head.T).softmax(1)
        errors.scatter_add_(1, self.targets[target_rows], -self.shares[target_rows])
        return errors @ self.lm_head / len(outputs)

    def train(self, distance: int, depth: int, epochs: int) -> Head:
        """A head for the token that comes `distance` after the model's own next one."""
        rows = self.states.rows_followed_by(distance)
        rows = rows[self.draftable[rows + distance]]
        shuffled = torch.cat([rows[torch.randperm(len(rows))] for _ in range(epochs)])
        batches = shuffled.split(BATCH_ROWS)
        blocks = [
            Block(torch.zeros_like(self.whitening), torch.zeros_like(self.mean))
            for _ in range(depth)
        ]
        learned = [each.requires_grad_() for block in blocks for each in (block.weight, block.bias)]
        optimizer = torch.optim.Adam(learned, LEARNING_RATE, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
        for batch in batches:
            outputs = self.states.hidden[batch]
            for block in blocks:
                whitened = (outputs - self.mean) @ self.whitening
                outputs = outputs + silu(linear(whitened, block.weight, block.bias))
            optimizer.zero_grad()
            outputs.backward(self.loss_gradient(outputs.detach(), batch + distance))
            optimizer.step()
            schedule.step()
        return Head([self.with_whitening(block) for block in blocks])

    def with_whitening(self, block: Block) -> Block:
        folded = block.weight.detach() @ self.whitening
        return Block(folded, block.bias.detach() - folded @ self.mean)
