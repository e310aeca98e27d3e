"""Runs the program, which has ended and given its memory back before transformers loads weights."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from findings import CannotCompare, Json
from samples import CHATS, TEXTS


@dataclass
class ModelTrace:
    states: Any  # [token][what enters each layer, and then leaves the final norm][hidden size]
    scored_tokens: Any  # [token but the last][the next one, and then the likeliest]
    logprobs: Any  # of those
    device: str


def call(arguments: argparse.Namespace, words: list[str], job: Json, folder: Path) -> Json:
    """Its log is passed on, and the last line of that says why it failed."""
    (folder / "job.json").write_text(json.dumps(job))
    command = [arguments.tandem, words[0], f"--job={folder / 'job.json'}"]
    for name in ["revision", "chat-template", "precision", "device", "isa", "threads"]:
        if (value := getattr(arguments, name.replace("-", "_"))) is not None:
            command.append(f"--{name}={value}")
    with (
        (folder / "trace.json").open("wb") as output,
        subprocess.Popen(
            [*command, "--", *words[1:]], stdout=output, stderr=subprocess.PIPE, errors="replace"
        ) as process,
    ):
        line = ""
        for line in process.stderr or []:
            sys.stderr.write(line)
    if process.returncode < 0:
        raise CannotCompare(f"Tandem was ended by signal {-process.returncode}, after: {line}")
    if process.returncode > 0:
        raise CannotCompare(f"Tandem: {line.partition('error: ')[2] or line}")
    return dict(json.loads((folder / "trace.json").read_bytes()))


def trace_text(arguments: argparse.Namespace, folder: Path, with_weights: bool) -> Json:
    job = {"texts": TEXTS, "chats": CHATS, "with_weights": with_weights}
    return call(arguments, ["trace-text", arguments.model], job, folder)


def trace_model(
    arguments: argparse.Namespace, folder: Path, path: str, tokens: list[int], layers: int
) -> ModelTrace:
    states = folder / "states.f32"
    job = {"tokens": tokens, "layers": layers, "states": str(states)}
    trace = call(arguments, ["trace-model", path], job, folder)
    return ModelTrace(
        np.memmap(states, np.float32, "r", shape=(len(tokens), layers + 1, trace["hidden_size"])),
        np.array(trace["scored_tokens"]),
        np.array(trace["logprobs"], np.float64),  # what was not finite is None, and becomes NaN
        f"cpu, {trace['isa']}" if trace["device"] == "cpu" else trace["device"],
    )
