"""Measures speculative against plain decoding, and llama.cpp's. See docs/performance.md."""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import models
from peer import Peer
from peer_drafts import ask_peer, best_model_flags, best_ngram_flags
from serving import BUILD, Server, warm_server
from table import header, row
from tuning import Tuning
from workloads import Prompt, Reply, ask_all, decode_rate, load_prompts, throughput

SMALL = "135M"
TRAINED = {"Medusa": "medusa", "EAGLE-3": "eagle3", "MTP": "mtp"}
TRAINING = ["--tokens=250000", "--epochs=2", "--depth=2"]
WORKLOADS = ["edit", "quote", "chat"]
ONE_STREAM_PROMPTS = 3
PLAIN, PEER_PLAIN, PEER_NGRAM = "off", "llama.cpp plain", "llama.cpp n-gram"
PEER_MODEL = "llama.cpp draft model"


@dataclass(frozen=True)
class Load:
    streams: int
    temperature: float


ONE, SAMPLED, FOUR, SIXTEEN = Load(1, 0), Load(1, 0.7), Load(4, 0), Load(16, 0)
LOADS = {"1": ONE, "sampled": SAMPLED, "4": FOUR, "16": SIXTEEN}


@dataclass
class Row:
    model: str
    workloads: list[str]
    loads: list[Load]
    ratios: list[tuple[str, str]]


EVERY_LOAD = [ONE, SAMPLED, FOUR, SIXTEEN]
ROWS = {
    "model": Row("1.7B", ["chat"], EVERY_LOAD, [("draft model", PLAIN)]),
    "peer-model": Row(
        "1.7B", ["chat"], [ONE], [(PEER_MODEL, PEER_PLAIN), ("draft model", PEER_MODEL)]
    ),
    "experts": Row("Granite", ["chat"], EVERY_LOAD, [("n-gram", PLAIN)]),
    "ngram": Row(SMALL, WORKLOADS, EVERY_LOAD, [("n-gram", PLAIN)]),
    "trained": Row(SMALL, ["chat"], EVERY_LOAD, [(name, PLAIN) for name in TRAINED]),
    "peer": Row(
        SMALL, ["edit", "quote"], [ONE], [(PEER_NGRAM, PEER_PLAIN), ("n-gram", PEER_NGRAM)]
    ),
}

Round = dict[str, list[Reply]]


class Sides:
    """The servers by name. Each is started or tuned when it is first asked."""

    def __init__(self, stack: ExitStack, tandem: Path, peer: Peer, small: Peer) -> None:
        self.stack = stack
        self.small = small
        self.peer = peer
        # Without the prefix cache, no reply is drafted from an earlier one to the same prompt.
        settings = ["--precision", "int8", "--threads", str(peer.threads), "--no-prefix-cache"]
        self.command: list[str | Path] = [tandem, "serve", peer.checkpoint, *settings]
        self.flags = {
            PLAIN: ["--speculate", "off"],
            "n-gram": ["--speculate", "auto"],
            "draft model": ["--drafter", str(small.checkpoint)],
            **{name: ["--drafter", str(small.work / kind)] for name, kind in TRAINED.items()},
        }
        self.servers: dict[str, Server] = {}
        self.tuning = Tuning(peer)
        self.tuning.searches["ngram"] = self.tune_peer
        self.tuning.searches["model"] = self.tune_peer_model

    def tandem(self, side: str) -> Server:
        if side not in self.servers:
            server = warm_server([*self.command, *self.flags[side]])
            self.servers[side] = self.stack.enter_context(server)
        return self.servers[side]

    def tune_peer(self) -> list[str]:
        prompts = [load_prompts(self.tandem(PLAIN), name)[0] for name in ROWS["peer"].workloads]
        return best_ngram_flags(self.peer, self.tuning["decode"], prompts)

    def tune_peer_model(self) -> list[str]:
        prompts = load_prompts(self.tandem(PLAIN), "chat")[:1]
        return best_model_flags(self.peer, self.small, self.tuning["decode"], prompts)

    def ask(self, side: str, prompts: list[Prompt], load: Load) -> list[Reply]:
        if side in self.flags:
            return ask_all(self.tandem(side), prompts, load.temperature, load.streams)
        flags = self.tuning[{PEER_PLAIN: "decode", PEER_NGRAM: "ngram", PEER_MODEL: "model"}[side]]
        return ask_peer(self.peer, flags, prompts)


def without_loops(replies: Round) -> Round:
    """A prompt on which any side loops is left out for all of them."""
    kept = [not any(map(Reply.loops, each)) for each in zip(*replies.values(), strict=True)]
    return {
        side: [reply for reply, keep in zip(each, kept, strict=True) if keep]
        for side, each in replies.items()
    }


def differences(rounds: list[Round], side: str, base: str) -> list[tuple[Reply, Reply]]:
    pairs = (pair for each in rounds for pair in zip(each[side], each[base], strict=True))
    return [(ours, theirs) for ours, theirs in pairs if ours.text != theirs.text]


def print_ratio(title: str, rounds: list[Round], side: str, base: str, streams: int) -> None:
    rate = decode_rate if streams == 1 else throughput
    ours, theirs = ([rate(each[name]) for each in rounds] for name in (side, base))
    ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
    spread = f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
    replies = [reply for each in rounds for reply in each[side]]
    accepted = sum(reply.accepted for reply in replies)
    drafted = accepted + sum(reply.rejected for reply in replies)
    drafts = f"{accepted} of {drafted}" if drafted else ""
    row(title, f"{side} / {base}", f"{median(ours):.0f}", f"{median(theirs):.0f}", spread, drafts)


class Workload:
    def __init__(self, name: str, sides: Sides, pairs: int) -> None:
        self.name = name
        self.sides = sides
        self.pairs = pairs
        self.prompts = load_prompts(sides.tandem(PLAIN), name)
        # One stream of many cannot be taken out of a timing afterwards.
        replies = sides.ask(PLAIN, self.prompts, SIXTEEN)
        self.usable = [reply.prompt for reply in replies if not reply.loops()]
        if not self.usable:
            raise RuntimeError(f"every reply of the {name} workload loops")
        self.notes = [
            f"{name}: {len(replies) - len(self.usable)} of {len(replies)} greedy replies loop and "
            f"are left out; {mean(map(Reply.copied_share, replies)):.0%} of the text is copied"
        ]

    def run_round(self, number: int, names: list[str], load: Load) -> Round:
        """Each round takes the next prompts, and the sides take turns to go first."""
        count = ONE_STREAM_PROMPTS if load.streams == 1 else load.streams
        pool = self.prompts if load.temperature else self.usable
        prompts = [pool[(number * count + index) % len(pool)] for index in range(count)]
        order = names[::-1] if number % 2 else names
        return {side: self.sides.ask(side, prompts, load) for side in order}

    def measure(self, load: Load, ratios: list[tuple[str, str]]) -> None:
        title = f"{self.name}, {load.streams} at once, temperature {load.temperature}"
        names = list(dict.fromkeys([PLAIN, *(side for ratio in ratios for side in ratio)]))
        rounds = [self.run_round(number, names, load) for number in range(self.pairs)]
        for side in self.sides.flags.keys() & names:
            for ours, plain in differences(rounds, side, PLAIN):
                raise RuntimeError(f"{title}: {side} changed {plain.text!r} to {ours.text!r}")
        asked = sum(len(each[PLAIN]) for each in rounds)
        for side in {PEER_NGRAM, PEER_MODEL} & set(names):
            changed = len(differences(rounds, side, PEER_PLAIN))
            self.notes.append(f"{title}: drafting changed {changed} of {asked} llama.cpp replies")
        rounds = [each for each in map(without_loops, rounds) if each[PLAIN]]
        if looping := asked - sum(len(each[PLAIN]) for each in rounds):
            self.notes.append(f"{title}: {looping} of {asked} replies loop and are left out")
        for side, base in ratios if rounds else []:
            print_ratio(title, rounds, side, base, load.streams)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--work", type=Path, required=True, help="keeps models and settings")
    parser.add_argument("--tandem", type=Path, default=BUILD / "tandem")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS), help="streams")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--pairs", type=int, default=3)
    return parser.parse_args()


def peer_for(model: str, arguments: argparse.Namespace) -> Peer:
    work = arguments.work / model
    work.mkdir(parents=True, exist_ok=True)
    return Peer(
        arguments.peer, models.checkpoint(model, arguments.work), work, arguments.threads, 1
    )


def train_missing_drafters(tandem: Path, small: Peer) -> None:
    for kind in TRAINED.values():
        if not (small.work / kind / "config.json").exists():
            flags = [
                f"--kind={kind}",
                f"--out={small.work / kind}",
                f"--data={small.work / 'data'}",
            ]
            python = os.environ | {"TANDEM_PYTHON": sys.executable}
            subprocess.run(
                [tandem, "train-drafter", small.checkpoint, *flags, *TRAINING],
                env=python,
                check=True,
            )


def measure_model(model: str, chosen: list[Row], arguments: argparse.Namespace) -> None:
    print(f"\n## {model}, int8, {arguments.threads} threads\n", flush=True)
    notes = ["One stream counts from its first token; several count their prompts' time too"]
    with ExitStack() as stack:
        sides = Sides(
            stack, arguments.tandem, peer_for(model, arguments), peer_for(SMALL, arguments)
        )
        header("work", "A / B", "A, tokens/s", "B, tokens/s", "ratio", "A's drafts accepted")
        for name in arguments.workloads:
            rows = [each for each in chosen if name in each.workloads]
            if not rows:
                continue
            workload = Workload(name, sides, arguments.pairs)
            for load in (LOADS[each] for each in arguments.loads):
                if ratios := [
                    ratio for each in rows if load in each.loads for ratio in each.ratios
                ]:
                    workload.measure(load, ratios)
            notes += workload.notes
    for search in {"ngram", "model"} & sides.tuning.found.keys():
        notes.append(f"llama.cpp's best {search} flags: `{' '.join(sides.tuning[search])}`")
    notes.append("Every speculative reply of Tandem's equals its plain one")
    print("\n" + "\n".join(f"- {note}." for note in notes))


def main() -> None:
    arguments = parse_arguments()
    if "trained" in arguments.rows:
        train_missing_drafters(arguments.tandem, peer_for(SMALL, arguments))
    rows = [ROWS[name] for name in arguments.rows]
    for model in dict.fromkeys(each.model for each in rows):
        measure_model(model, [each for each in rows if each.model == model], arguments)


if __name__ == "__main__":
    main()
