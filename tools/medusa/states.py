"""The base model's last hidden states over its replies."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from medusa.replies import Reply, token_count

BATCH_REPLIES = 4


@dataclass
class States:
    """A row for each token of each reply."""

    hidden: torch.Tensor  # after the final norm, at the position that chose the token
    tokens: torch.Tensor
    following: torch.Tensor  # how many later rows belong to the same reply

    def rows_followed_by(self, count: int) -> torch.Tensor:
        return (self.following >= count).nonzero().flatten()


def load_model(name: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)


def states_of(model: Any, replies: list[Reply]) -> States:
    replies = sorted(replies, key=lambda reply: len(reply.prompt_ids) + len(reply.ids))
    hidden = torch.empty(token_count(replies), model.get_output_embeddings().in_features)
    filled = 0
    for start in range(0, len(replies), BATCH_REPLIES):
        batch = replies[start : start + BATCH_REPLIES]
        inputs = [torch.tensor(reply.prompt_ids + reply.ids[:-1]) for reply in batch]
        # Padding on the right needs no mask, since no real token looks at it.
        padded = torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True)
        outputs = model.base_model(input_ids=padded, use_cache=False).last_hidden_state
        for reply, rows in zip(batch, outputs, strict=True):
            count = len(reply.ids)
            hidden[filled : filled + count] = rows[len(reply.prompt_ids) - 1 :][:count]
            filled += count
        if start and start % 200 == 0:
            print(f"read {filled} of {len(hidden)} tokens", flush=True)
    tokens = torch.tensor([token for reply in replies for token in reply.ids])
    following = torch.cat([torch.arange(len(reply.ids)).flip(0) for reply in replies])
    return States(hidden, tokens, following)
