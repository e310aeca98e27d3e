"""Fits a drafter to a recording, and writes it."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from drafter import Drafter
from eagle3 import Eagle3
from lessons import Lessons, deal
from medusa import Medusa
from mtp import Mtp
from recording import Recording, Reply
from safetensors.torch import save_file

FORMAT = 1
KINDS: dict[str, Callable[[Lessons, int], Drafter]] = {
    "medusa": Medusa,
    "eagle3": Eagle3,
    "mtp": Mtp,
}
HOLD_OUT_ONE_IN = 20
WARM_UP = 0.03  # of all steps
SECONDS_BETWEEN_SAVES = 20


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """An interruption leaves the earlier file."""
    partial = path.with_name(path.name + ".partial")
    write(partial)
    partial.replace(path)


class Training:
    """Its state is saved as it goes. A run with the same `settings` takes that up."""

    def __init__(self, drafter: Drafter, path: Path, settings: list[object]) -> None:
        self.drafter, self.path, self.settings = drafter, path, settings
        self.done = 0
        saved = torch.load(path, "cpu", weights_only=True) if path.exists() else {}
        resumes = saved.get("settings") == settings
        weights = saved["weights"] if resumes else drafter.weights
        device = drafter.lessons.device
        drafter.weights = {
            name: each.detach().to(device).requires_grad_() for name, each in weights.items()
        }
        self.optimizer = torch.optim.Adam(drafter.weights.values(), betas=(0.9, 0.98), fused=True)
        if resumes:
            self.optimizer.load_state_dict(saved["optimizer"])
            self.done = saved["done"]
            print(f"going on from step {self.done}", flush=True)

    def save(self) -> None:
        state = {"settings": self.settings, "done": self.done, "weights": self.drafter.weights}
        state["optimizer"] = self.optimizer.state_dict()
        write_whole(self.path, lambda path: torch.save(state, path))

    def run(self, batches: list[list[Reply]]) -> None:
        started = saved = time.monotonic()
        first = self.done
        # Wider models need smaller steps.
        rate = self.drafter.learning_rate * min(1.0, 576 / self.drafter.width)
        for replies in batches[first:]:
            share = (self.done + 0.5) / len(batches)
            self.optimizer.param_groups[0]["lr"] = rate * min(share / WARM_UP, 1 - share)
            self.optimizer.zero_grad()
            self.drafter.loss(self.drafter.lessons.batch(replies)).backward()
            torch.nn.utils.clip_grad_norm_(self.drafter.weights.values(), 1.0)
            self.optimizer.step()
            self.done += 1
            if (now := time.monotonic()) > saved + SECONDS_BETWEEN_SAVES:
                self.save()
                saved = time.monotonic()
                left = (now - started) / (self.done - first) * (len(batches) - self.done)
                print(
                    f"step {self.done} of {len(batches)}, {left / 60:.1f} minutes left", flush=True
                )


def acceptance_by_depth(drafter: Drafter, replies: list[Reply]) -> list[float]:
    """How often its best guess is the token that came, where those before it were."""
    tried, right = [0] * drafter.depth, [0] * drafter.depth
    for each in deal(replies, 0):
        batch = drafter.lessons.batch(each)
        alive = batch.in_reply
        for index, outputs in enumerate(drafter.outputs(batch)):
            later = torch.zeros_like(alive)
            later[:, : -index - 1] = batch.in_reply[:, index + 1 :]
            tried[index] += int((alive & later).sum())
            alive = alive & later & drafter.lessons.hits(outputs, batch, index + 1)
            right[index] += int(alive.sum())
    return [hits / max(1, count) for hits, count in zip(right, tried, strict=True)]


def publish(drafter: Drafter, model: str, folder: Path) -> None:
    tensors, config = drafter.published(model)
    tensors = {name: each.detach().cpu().contiguous() for name, each in tensors.items()}
    if not all(each.isfinite().all() for each in tensors.values()):
        sys.exit("error: training has diverged. Please report it")
    write_whole(folder / drafter.file_name, lambda path: save_file(tensors, path, {"format": "pt"}))
    for stale in {Medusa.file_name, Drafter.file_name} - {drafter.file_name}:
        (folder / stale).unlink(missing_ok=True)
    text = json.dumps({"tandem_format": FORMAT} | config)
    write_whole(folder / "config.json", lambda path: path.write_text(text + "\n"))


def choose_device(name: str | None) -> torch.device:
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    torch.set_float32_matmul_precision("high")
    return torch.device(name if name and name != "auto" else "cuda")


def train(arguments: argparse.Namespace) -> None:
    recording = Recording(arguments.data)
    replies = [reply.before_loop() for reply in recording.replies()]
    replies = [reply for reply in replies if len(reply.output) > arguments.depth]
    if len(replies) < 2:
        sys.exit(
            f"error: training needs two replies of over {arguments.depth} tokens. Give more prompts"
        )
    held_out = replies[::HOLD_OUT_ONE_IN]
    seen = [reply for index, reply in enumerate(replies) if index % HOLD_OUT_ONE_IN]
    if arguments.threads:
        torch.set_num_threads(int(arguments.threads))
    torch.manual_seed(0)
    lessons = Lessons(recording, seen, choose_device(arguments.device))
    print(
        f"training on {sum(len(reply.output) for reply in seen)} tokens of {len(seen)} replies, "
        f"on {lessons.device}, to guess among {len(lessons.tokens)} tokens",
        flush=True,
    )
    drafter = KINDS[arguments.kind](lessons, arguments.depth)
    settings = [
        FORMAT,
        recording.source,
        len(replies),
        arguments.kind,
        arguments.depth,
        arguments.epochs,
    ]
    training = Training(drafter, arguments.out / "training.pt", settings)
    training.run([batch for epoch in range(arguments.epochs) for batch in deal(seen, epoch)])
    publish(drafter, arguments.model, arguments.out)
    training.path.unlink(missing_ok=True)
    torch.set_grad_enabled(False)
    shares = ", ".join(f"{share:.1%}" for share in acceptance_by_depth(drafter, held_out))
    print(f"acceptance by depth, on {len(held_out)} held-out replies: {shares}")
    print(f"serve it with --drafter {arguments.out}")
