"""Reads what `tandem record-states` has written. src/cli/recording.h gives the format."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

HEADER = struct.Struct("<3i")
LOOP_TOKENS = 16


def widen(values: NDArray[np.int16]) -> torch.Tensor:
    return torch.from_numpy(np.array(values)).view(torch.bfloat16).float()


@dataclass
class Reply:
    prompt_index: int
    prompt_tokens: int
    tokens: NDArray[np.int32]  # the prompt's included
    states: NDArray[np.int16]  # [all tokens but the last, tap, width], still in the file

    @property
    def output(self) -> NDArray[np.int32]:
        return self.tokens[self.prompt_tokens :]

    def before_loop(self) -> "Reply":
        """A small model may repeat itself to the end, which teaches nothing."""
        seen = set()
        for start in range(self.prompt_tokens, len(self.tokens) - LOOP_TOKENS + 1):
            run = self.tokens[start : start + LOOP_TOKENS].tobytes()
            if run in seen:
                return Reply(
                    self.prompt_index,
                    self.prompt_tokens,
                    self.tokens[:start],
                    self.states[: start - 1],
                )
            seen.add(run)
        return self


class Recording:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        model = json.loads((folder / "model.json").read_bytes())
        self.source: str = model["source"]
        self.vocab_size: int = model["vocab_size"]
        self.width: int = model["hidden_size"]
        self.logit_scale: float = model["logit_scale"]
        self.entering: list[int] = model["entering"]
        self.embedding, self.head = (
            np.memmap(folder / name, np.int16, "r", shape=(self.vocab_size, self.width))
            for name in ("embedding.bf16", "head.bf16")
        )

    def replies(self) -> list[Reply]:
        """In the order of their prompts."""
        path = self.folder / "replies.bin"
        data = np.memmap(path, np.uint8, "r") if path.stat().st_size else np.zeros(0, np.uint8)
        taps = len(self.entering) + 1
        replies, start = [], 0
        while start < len(data):
            index, prompt_tokens, count = HEADER.unpack_from(data.data, start)
            middle = start + HEADER.size + 4 * count
            end = middle + 2 * (count - 1) * taps * self.width
            tokens = data[start + HEADER.size : middle].view(np.int32)
            states = data[middle:end].view(np.int16).reshape(count - 1, taps, self.width)
            replies.append(Reply(index, prompt_tokens, tokens, states))
            start = end
        return sorted(replies, key=lambda reply: reply.prompt_index)
