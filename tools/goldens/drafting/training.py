"""Trains targets and drafters on the task, in seconds on one core."""

from typing import Any

import torch
from torch.nn.functional import cross_entropy, linear

from goldens.drafting.autoregressive import AutoregressiveDrafter
from goldens.drafting.medusa import Medusa
from goldens.drafting.optimizer import minimize
from goldens.drafting.target import TargetStates, states_of
from goldens.drafting.task import UNLABELLED, labels_of, training_sequences
from goldens.files import Shapes, Tensors
from goldens.layouts import random_tensors
from goldens.tokenizer import VOCAB_SIZE

DRAFT_STEPS = 3
BATCH_TOKENS = 384
FED_BACK_SHARE = 0.75

# The length of each step's sequences. Short ones teach the rule cheaply; long ones make it last.
TARGET_LENGTHS = [8] * 100 + [32] * 40 + [128] * 60 + [384] * 80 + [1024] * 30
DRAFTER_LENGTHS = [6] * 110 + [24] * 70 + [128] * 60 + [384] * 50
MEDUSA_LENGTHS = [16] * 400


def initial_weights(model: Any, shapes: Shapes) -> Tensors:
    biases = {name: shape for name, shape in shapes.items() if name.endswith(".bias")}
    weights = random_tensors(model, {name: shapes[name] for name in shapes if name not in biases})
    for name, weight in weights.items():
        if any(output in name for output in ["o_proj", "out_proj", "down_proj"]):
            weight *= 0.2  # a stack that starts near the identity learns sooner
    return weights | {name: 0.3 * torch.randn(shape) for name, shape in biases.items()}


def token_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=UNLABELLED)


def train_target(model: Any) -> None:
    # Keeps each token legible in its final state, where a drafter has to find it.
    probe = torch.zeros(VOCAB_SIZE, model.config.hidden_size)

    def loss_at(length: int) -> torch.Tensor:
        tokens = training_sequences(max(1, BATCH_TOKENS // length), length)
        final = model.model(input_ids=tokens, use_cache=False).last_hidden_state
        legibility = token_loss(linear(final, probe), tokens)
        return token_loss(model.lm_head(final), labels_of(tokens)) + 0.3 * legibility

    model.requires_grad_(False)
    minimize(loss_at, {"probe": probe, **dict(model.named_parameters())}, TARGET_LENGTHS)


def training_states(model: Any) -> TargetStates:
    return states_of(model, training_sequences(32, max(DRAFTER_LENGTHS)))


def random_windows(states: TargetStates, length: int) -> TargetStates:
    sequences, positions = states.tokens.shape
    count = BATCH_TOKENS // length
    rows = torch.randint(sequences, (count, 1))
    columns = torch.randint(positions - length + 1, (count, 1)) + torch.arange(length)
    parts = (states.tokens, states.final, states.entering_layers)
    return TargetStates(*(part[rows, columns] for part in parts))


def train_autoregressive(
    drafter: AutoregressiveDrafter, learnt: Tensors, states: TargetStates
) -> None:
    def loss_at(length: int) -> torch.Tensor:
        batch = random_windows(states, length)
        labels = labels_of(batch.tokens)[:, 1:]
        draft_ids = torch.searchsorted(drafter.target_ids(), labels.contiguous())
        labels = torch.where(labels == UNLABELLED, UNLABELLED, draft_ids)
        hidden = from_target = drafter.first_hidden(batch)[:, :-1]
        losses = []
        for _ in range(DRAFT_STEPS):
            fed_back = drafter.run(hidden, batch.tokens[:, 1:])
            losses.append(token_loss(drafter.logits(fed_back), labels))
            # A mixture, because a drafted row attends to rows of both kinds.
            drafted = torch.cat([from_target[:, :1], fed_back[:, :-1]], dim=1)
            is_drafted = torch.rand(*labels.shape, 1) < FED_BACK_SHARE
            hidden = torch.where(is_drafted, drafted, from_target)
        return sum(losses)

    minimize(loss_at, learnt, DRAFTER_LENGTHS)


def train_medusa(medusa: Medusa) -> None:
    states = training_states(medusa.target)

    def loss_at(length: int) -> torch.Tensor:
        batch = random_windows(states, length)
        return sum(
            token_loss(medusa.head_logits(head, batch.final), labels_of(batch.tokens, head + 2))
            for head in range(DRAFT_STEPS)
        )

    minimize(loss_at, medusa.weights, MEDUSA_LENGTHS)
