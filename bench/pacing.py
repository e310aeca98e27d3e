"""Measures how a long prompt and a live stream treat each other. See docs/performance.md."""

import argparse
import itertools
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import models
from serving import BUILD, NO_DRAFTS, Server, random_prompt, warm_server
from step_errors import read_errors
from table import row

PROMPT_TOKENS = 4000
SETTLING_TOKENS = 30
CASES = {
    "135M": ("135M", []),
    "135M-slow": ("135M", ["--isa", "avx2", "--threads", "1"]),
    "1B": ("1B", []),
    "1B-slow": ("1B", ["--isa", "avx2", "--threads", "1"]),
}


@dataclass
class Meeting:
    prompt_seconds: float
    decode_step: float
    longest_gap: float


def read_prompt(server: Server, seed: int) -> float:
    start = time.perf_counter()
    server.complete(random_prompt(seed, PROMPT_TOKENS), 1)
    return time.perf_counter() - start


def meet_a_stream(server: Server, seed: int) -> Meeting:
    arrivals: list[float] = []
    settled, done = threading.Event(), threading.Event()

    def listen() -> None:
        # TGI's route sends an event for every token, even one without text.
        body = {"inputs": f"1, 2, 3, 4, 5, 6, 7, 8, 9, {seed}, " * 2, "parameters": {}}
        for _ in server.events("/generate_stream", body):
            arrivals.append(time.perf_counter())
            if len(arrivals) == SETTLING_TOKENS:
                settled.set()
            if done.is_set():
                return
        settled.set()

    listener = threading.Thread(target=listen)
    listener.start()
    settled.wait()
    seconds = read_prompt(server, seed)
    if not listener.is_alive():
        raise RuntimeError("the stream ended before the prompt was read")
    done.set()
    listener.join()
    gaps = [later - earlier for earlier, later in itertools.pairwise(arrivals)]
    return Meeting(seconds, median(gaps[: SETTLING_TOKENS - 1]), max(gaps))


def spread(values: list[float], scale: float, unit: str) -> str:
    low, middle, high = (scale * each(values) for each in (min, median, max))
    return f"{middle:.0f}{unit} ({low:.0f} to {high:.0f})"


def run_case(command: list[str | Path], rounds: int, budgets: list[int]) -> None:
    seeds = itertools.count(10)
    with ExitStack() as stack:
        servers = {0: stack.enter_context(warm_server(command))}
        for budget in budgets:
            fixed = [*command, "--max-batch-prefill-tokens", str(budget)]
            servers[budget] = stack.enter_context(warm_server(fixed))
        alone: dict[int, list[float]] = {budget: [] for budget in servers}
        meetings = []
        for number in range(rounds):
            for budget in sorted(servers, reverse=number % 2 == 1):
                if budget == 0:
                    meetings.append(meet_a_stream(servers[0], next(seeds)))
                alone[budget].append(read_prompt(servers[budget], next(seeds)))
        errors = [read_errors(servers[0], method).quantile(0.5) for method in ["prefill", "decode"]]

    row("a decode step", f"{1000 * median(each.decode_step for each in meetings):.1f} ms")
    row("the stream's longest gap", spread([each.longest_gap for each in meetings], 1000, " ms"))
    row("the prompt alone", f"{PROMPT_TOKENS / median(alone[0]):.0f} tokens/s")
    shares = [solo / each.prompt_seconds for solo, each in zip(alone[0], meetings, strict=True)]
    row("beside the stream, against alone", spread(shares, 100, "%"))
    for budget in budgets:
        shares = [fixed / ours for fixed, ours in zip(alone[budget], alone[0], strict=True)]
        row(f"alone, against a fixed budget of {budget}", spread(shares, 100, "%"))
    row("median prediction error", f"≤ {errors[0]:.0%} with prompt rows, ≤ {errors[1]:.0%} without")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps models")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--budgets", nargs="*", type=int, default=[64, 256, 512, 2048])
    arguments = parser.parse_args()
    for case in arguments.cases:
        name, flags = CASES[case]
        print(f"\n## {name} {' '.join(flags)}\n", flush=True)
        checkpoint = models.checkpoint(name, arguments.work)
        command: list[str | Path] = [BUILD / "tandem", "serve", *NO_DRAFTS, checkpoint, *flags]
        run_case(command, arguments.rounds, arguments.budgets)


if __name__ == "__main__":
    main()
