"""Batches of replies, with what the model itself would have said at each of their rows."""

import random
from dataclasses import dataclass

import numpy as np
import torch
from recording import Recording, Reply, widen
from torch.nn.utils.rnn import pad_sequence

COVERAGE = 0.98  # of the replies' tokens, by those that a drafter can guess
TEACHER_TOKENS = 16
TEACHER_TEMPERATURE = 0.7
BATCH_ROWS = 512
WINDOW = 128  # of a drafter's attention, so that a long context is like those that it has seen
STATISTICS_ROWS = 16_384


@dataclass
class Batch:
    """All are [reply, row, ...]. Row t has the states of token t, and the token behind that."""

    states: torch.Tensor  # [reply, row, tap, width]; the last tap is behind the final norm
    next_tokens: torch.Tensor
    next_embeddings: torch.Tensor
    in_reply: torch.Tensor  # whether the model chose that token
    # Its likeliest choices there, as rows of the head, and their shares.
    choices: torch.Tensor
    shares: torch.Tensor


class Lessons:
    def __init__(self, recording: Recording, replies: list[Reply], device: torch.device) -> None:
        """The vocabulary is that of `replies`."""
        self.recording = recording
        self.device = device
        outputs = torch.from_numpy(np.concatenate([reply.output for reply in replies])).long()
        counts, ids = outputs.bincount().sort(descending=True, stable=True)
        size = int((counts.cumsum(0) < COVERAGE * len(outputs)).sum()) + 1
        self.tokens = ids[:size].sort().values
        self.head = widen(recording.head[self.tokens.numpy()]).to(device) * recording.logit_scale
        self._teachers: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

        sample, rows = [], 0
        for reply in replies:
            if rows < STATISTICS_ROWS:
                sample.append(reply)
                rows += len(reply.output)
        self.usual_states = torch.cat(
            [widen(each.states[each.prompt_tokens - 1 :]) for each in sample]
        )
        self.usual_embeddings = widen(
            recording.embedding[np.concatenate([each.output for each in sample])]
        )

    def teacher(self, reply: Reply, final: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The model's few best tokens teach more for each row than the one that it chose."""
        if reply.prompt_index not in self._teachers:
            best = (final @ self.head.T).topk(min(TEACHER_TOKENS, len(self.head)))
            shares = (best.values / TEACHER_TEMPERATURE).softmax(-1)
            self._teachers[reply.prompt_index] = best.indices, shares
        return self._teachers[reply.prompt_index]

    def batch(self, replies: list[Reply]) -> Batch:
        columns = []
        for reply in replies:
            first = max(0, reply.prompt_tokens - WINDOW)
            states = widen(reply.states[first:]).to(self.device)
            tokens = reply.tokens[first + 1 :]
            in_reply = torch.arange(first + 1, len(reply.tokens)) >= reply.prompt_tokens
            embeddings = widen(self.recording.embedding[tokens])
            columns.append(
                (
                    states,
                    torch.tensor(tokens),
                    embeddings,
                    in_reply,
                    *self.teacher(reply, states[:, -1]),
                )
            )
        return Batch(
            *(
                pad_sequence(list(each), batch_first=True).to(self.device)
                for each in zip(*columns, strict=True)
            )
        )

    def loss(self, outputs: torch.Tensor, batch: Batch, ahead: int) -> torch.Tensor:
        """Stands for the cross-entropy of rows that guess what the model chose `ahead` rows on.

        It has only that one's gradient. Autograd would pass over the logits several more times.
        """
        wanted = batch.in_reply[:, ahead:]
        outputs = outputs[:, : wanted.shape[1]][wanted]
        with torch.no_grad():
            errors = (outputs @ self.head.T).float().softmax(-1)
            errors.scatter_add_(
                1, batch.choices[:, ahead:][wanted], -batch.shares[:, ahead:][wanted]
            )
            gradient = errors @ self.head
        return (outputs * gradient).sum() / BATCH_ROWS

    def hits(self, outputs: torch.Tensor, batch: Batch, ahead: int) -> torch.Tensor:
        """[reply, row]: whether its best guess is the token that came."""
        guesses = self.tokens.to(self.device)[(outputs @ self.head.T).argmax(-1)]
        later = batch.next_tokens.roll(-ahead, 1)
        return guesses == later


def deal(replies: list[Reply], seed: int) -> list[list[Reply]]:
    """Into batches of about the same number of rows, with little padding, in random order."""
    chance = random.Random(seed)

    def rows(reply: Reply) -> int:
        return len(reply.tokens) - max(0, reply.prompt_tokens - WINDOW)

    batches: list[list[Reply]] = [[]]
    for reply in sorted(replies, key=lambda each: rows(each) * chance.uniform(0.95, 1.05)):
        if batches[-1] and (len(batches[-1]) + 0.5) * rows(reply) > BATCH_ROWS:
            batches.append([])
        batches[-1].append(reply)
    chance.shuffle(batches)
    return batches
