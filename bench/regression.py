"""Times this build of Tandem against another, in turns. See docs/performance.md."""

import argparse
import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean, median, stdev

import models
from product import Tandem
from serving import OUTPUT_TOKENS, PROMPT_TOKENS, STREAMS, Server, random_prompt, warm_server
from table import header, ratios, row, take_turns

# Each is given a seed that the server has not seen, and returns tokens a second.
WORK: dict[str, Callable[[Server, int], float]] = {
    f"prefill {PROMPT_TOKENS}": lambda server, seed: server.prefill_rate(
        random_prompt(1_000_000 + seed, PROMPT_TOKENS)
    ),
    "one-stream decode": lambda server, seed: server.decode_rate(
        random_prompt(2_000_000 + seed, 1), OUTPUT_TOKENS
    ),
    f"{STREAMS} streams": Server.stream_rate,
}

# This build's rates, then the baseline's.
Pairs = list[list[float]]


def one_launch(commands: list[list[str | Path]], pairs: int) -> dict[str, Pairs]:
    with ExitStack() as stack:
        servers = [stack.enter_context(warm_server(command)) for command in commands]
        found = {}
        for title, rate in WORK.items():
            for server in servers:
                rate(server, 0)  # touches the scratch memory
            found[title] = take_turns(pairs, [partial(rate, server) for server in servers])
        return found


def report(title: str, launches: list[Pairs]) -> None:
    """A process keeps its luck with memory, so launches are the independent samples."""
    logs = [math.log(median(ratios(ours, theirs))) for ours, theirs in launches]
    error = stdev(logs) / math.sqrt(len(logs))
    rates = (median(rate for launch in launches for rate in launch[side]) for side in (0, 1))
    row(title, *(f"{rate:.1f}" for rate in rates), f"{math.exp(fmean(logs)):.3f}×", f"{error:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="the other build's tandem program")
    parser.add_argument("--work", type=Path, required=True, help="keeps models")
    parser.add_argument("--models", nargs="+", choices=models.NAMES, default=["135M"])
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--launches", type=int, default=8, help="of both servers; two or more")
    parser.add_argument("--pairs", type=int, default=4, help="for each launch")
    arguments = parser.parse_args()
    if arguments.launches < 2:
        parser.error("a standard error needs two launches or more")
    for name in arguments.models:
        print(f"\n## {name}, {arguments.precision}, {arguments.threads} threads\n", flush=True)
        checkpoint = models.checkpoint(name, arguments.work)
        builds = [
            Tandem(checkpoint, arguments.threads),
            Tandem(checkpoint, arguments.threads, program=arguments.baseline.resolve()),
        ]
        commands = [build.command("serve", arguments.precision) for build in builds]
        launches = []
        for number in range(arguments.launches):
            order = -1 if number % 2 else 1  # the first to start may get the better pages
            found = one_launch(commands[::order], arguments.pairs)
            launches.append({title: pairs[::order] for title, pairs in found.items()})
        header("work; tokens/s", "this build", "baseline", "ratio", "standard error")
        for title in WORK:
            report(title, [launch[title] for launch in launches])


if __name__ == "__main__":
    main()
