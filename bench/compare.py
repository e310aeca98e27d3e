"""Runs Tandem beside llama.cpp and OpenVINO, and prints median ratios. See docs/performance.md."""

import argparse
import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import figures
import models
from long_context import LongContext
from openvino_peer import OpenVino
from peer import Peer
from product import Tandem
from results import FILE_NAME, Results
from speed import Match
from table import header
from tuning import Tuning

ROWS = [
    "prefill",
    "prefill-int4",
    "prefill-bf16",
    "fastest-prefill",
    "long-prefill",
    "long-decode",
    "decode",
    "decode-int4",
    "streams",
    "streams-int4",
    "limits",
    "start-up",
    "divergence",
    "memory",
]
USUAL_ROWS = [name for name in ROWS if name != "fastest-prefill"]
# The other models run these few, and without OpenVINO.
MAIN_MODELS = ["135M", "1B"]
FEWER_ROWS = ["prefill", "decode", "divergence"]


def run(match: Match, rows: list[str], text_chunks: int) -> None:
    with ExitStack() as servers:
        long = LongContext(match, servers)
        measures: dict[str, Callable[[str], None]] = {
            "prefill": partial(match.prefill, precision="int8"),
            "prefill-int4": partial(match.prefill, precision="int4"),
            "prefill-bf16": partial(match.prefill, precision="bf16"),
            "fastest-prefill": match.fastest_prefill,
            "long-prefill": long.prefill,
            "long-decode": long.decode,
            "decode": partial(match.decode, precision="int8"),
            "decode-int4": partial(match.decode, precision="int4"),
            "streams": partial(match.streams, precision="int8"),
            "streams-int4": partial(match.streams, precision="int4"),
            "limits": partial(figures.limits, match),
            "start-up": partial(figures.start_up, match),
            "divergence": partial(figures.divergence, match, text_chunks=text_chunks),
            "memory": partial(figures.peak_memory, match),
        }
        header("work; tokens/s unless named", "Tandem", "peer", "ratio")
        for name in sorted(set(rows), key=ROWS.index):
            if not name.startswith("long-"):
                servers.close()  # which those rows, being neighbours, have no more use for
            measures[name](name)
    print(f"\nThe peers' best settings: {json.dumps(match.tuning.found)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--work", type=Path, required=True, help="keeps models and results")
    parser.add_argument(
        "--models",
        nargs="+",
        choices=models.NAMES,
        default=[name for name in models.NAMES if name not in ("360M", "1.7B")],
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, help="the default depends on the model")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--pairs", type=int, default=5)
    # OpenVINO would use whatever the processor has.
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--openvino", type=Path, help="its environment, to add it as a peer")
    either.add_argument("--isa", help="Tandem's instruction set; give a --peer built for the same")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    threads, isa = arguments.threads, arguments.isa
    for name in arguments.models:
        print(f"\n## {name}, {threads} threads{f', {isa}' if isa else ''}\n", flush=True)
        work = arguments.work / name
        work.mkdir(parents=True, exist_ok=True)
        checkpoint = models.checkpoint(name, arguments.work)
        # The larger models' runs are long enough to be steady.
        repeats, text_chunks = (3, 16) if name == "135M" else (1, 2)
        peer = Peer(arguments.peer, checkpoint, work, threads, repeats)
        openvino = None
        if arguments.openvino and name in MAIN_MODELS:
            python = arguments.openvino / "bin/python"
            openvino = OpenVino(python, checkpoint, work, threads, repeats)
        results = Results(arguments.work / FILE_NAME, name, threads, isa)
        tandem = Tandem(checkpoint, threads, isa)
        match = Match(tandem, peer, openvino, Tuning(peer), results, arguments.pairs)
        rows = arguments.rows or (USUAL_ROWS if name in MAIN_MODELS else FEWER_ROWS)
        run(match, rows, text_chunks)


if __name__ == "__main__":
    main()
