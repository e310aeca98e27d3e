"""Measures two local ranks against one process, a thread each. See docs/performance.md."""

import argparse
import itertools
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import models
from rank_probes import (
    OUTPUT_TOKENS,
    decode_rate,
    mebibytes,
    metric,
    plan,
    prefill_rate,
    processes,
    seeds,
    serve_command,
)
from serving import Server, random_prompt, warm_server
from table import header, ratios, row, spread, take_turns

SERVED_ROWS = ["prefill", "streams", "decode", "long", "bytes", "idle"]
ROWS = [*SERVED_ROWS, "cache", "prediction"]
LAYOUTS = {
    "pipeline": ["--pipeline", "2"],
    "tensor parallel": ["--tensor-parallel", "2"],
    "context parallel": ["--context-parallel", "2"],
    "the same, replicated": ["--context-parallel", "2", "--context-parallel-cache", "replicated"],
}
LARGE_MODEL = "1B"
PROMPT_TOKENS = 2000
SHORT_PROMPT_TOKENS = 512
LONG_CONTEXT = 8000
STREAM_COUNTS = [64, 16]
SETTLE_SECONDS = 6  # ranks poll more often for a while after a step
IDLE_SECONDS = 5
HOST_COUNTS = [4, 8]
LINK_GBITS = [1, 10]


def stream_rate(streams: int, server: Server, _round: int) -> float:
    return server.stream_rate(next(seeds) * max(STREAM_COUNTS), [None] * streams)


def predicted_rates(checkpoint: Path, context: int, key: str) -> list[float]:
    """For one process, and then for each layout."""
    load = ["--prompt-tokens", str(PROMPT_TOKENS), "--context-tokens", str(context)]
    report = plan(checkpoint, "--threads", "1", "--pipeline", "2", *load)
    rates = {each["layout"]: each[f"{key}_tokens_per_second"] for each in report["layouts"]}
    return [rates["--pipeline 1"], *(rates[" ".join(flags)] for flags in LAYOUTS.values())]


def compare_speeds(checkpoint: Path, servers: list[Server], rows: list[str], rounds: int) -> None:
    """The first server is one process."""
    short, long = random_prompt(next(seeds), 8), random_prompt(next(seeds), LONG_CONTEXT)
    work: list[tuple[str, str, Callable[[Server, int], float]]] = [
        ("prefill", f"prefill of {PROMPT_TOKENS:,} tokens", partial(prefill_rate, PROMPT_TOKENS)),
        *(("streams", f"{n} streams over HTTP", partial(stream_rate, n)) for n in STREAM_COUNTS),
        ("decode", "decode of one stream", partial(decode_rate, short)),
        ("long", f"decode at {LONG_CONTEXT:,} tokens", partial(decode_rate, long)),
    ]
    planned = {
        "prefill": (1, "prefill"),
        "decode": (40, "decode"),
        "long": (LONG_CONTEXT, "decode"),
    }
    print()
    header("135M, int8", "one process, tokens/s", *LAYOUTS)
    for name, title, rate in work:
        if name not in rows:
            continue
        alone, *others = take_turns(rounds, [partial(rate, server) for server in servers])
        row(title, f"{median(alone):.1f}", *(spread(ratios(each, alone)) for each in others))
        if name in planned:
            rates = zip(predicted_rates(checkpoint, *planned[name]), [alone, *others], strict=True)
            row("  the plan's error", *(f"{said / median(got) - 1:+.0%}" for said, got in rates))


def sent_bytes(server: Server, prompt_tokens: int, output_tokens: int) -> float:
    def total_after_a_step() -> float:
        """A rank's count travels with the next step."""
        server.complete(random_prompt(next(seeds), 1), 1)
        time.sleep(0.1)  # a step's report may follow its token
        return metric(server, "tandem_rank_sent_bytes_total")

    first, before = total_after_a_step(), total_after_a_step()
    server.complete(random_prompt(next(seeds), prompt_tokens), output_tokens)
    return total_after_a_step() - before - (before - first)


def report_bytes(servers: dict[str, Server]) -> None:
    print()
    header("135M, bytes sent by all ranks", "per prompt token", "per output token")
    for layout, server in servers.items():
        prompt = sent_bytes(server, SHORT_PROMPT_TOKENS, 1) / SHORT_PROMPT_TOKENS
        output = sent_bytes(server, 1, OUTPUT_TOKENS) / OUTPUT_TOKENS
        row(layout, f"{prompt:,.0f}", f"{output:,.0f}")


def cpu_seconds(process: Path) -> float:
    """The scheduler's count, since clock ticks are too coarse for a few percent."""
    threads = process.glob("task/*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def report_idle(servers: dict[str, Server]) -> None:
    time.sleep(SETTLE_SECONDS)
    jobs = {layout: processes(server) for layout, server in servers.items()}
    before = {each: cpu_seconds(each) for job in jobs.values() for each in job.values()}
    start = time.perf_counter()
    time.sleep(IDLE_SECONDS)
    seconds = time.perf_counter() - start
    shares = {each: (cpu_seconds(each) - used) / seconds for each, used in before.items()}
    roles = sorted(jobs["pipeline"])
    print()
    header("idle, share of a core", *roles)
    for layout, job in jobs.items():
        row(layout, *(f"{shares[job[role]]:.2%}" for role in roles))


def measure_servers(checkpoint: Path, rows: list[str], rounds: int) -> None:
    with ExitStack() as stack:
        single = stack.enter_context(warm_server(serve_command(checkpoint)))
        servers = {
            layout: stack.enter_context(warm_server(serve_command(checkpoint, *flags)))
            for layout, flags in LAYOUTS.items()
        }
        compare_speeds(checkpoint, [single, *servers.values()], rows, rounds)
        if "bytes" in rows:
            report_bytes(servers)
        if "idle" in rows:
            report_idle(servers)


def cache_growth(checkpoint: Path, *flags: str) -> dict[str, float]:
    """What a long prompt adds to resident memory, once full steps have touched all other."""
    with warm_server(serve_command(checkpoint, "--no-prefix-cache", *flags)) as server:
        server.complete(random_prompt(next(seeds), 2 * SHORT_PROMPT_TOKENS), 2)
        before = mebibytes(server, "RssAnon")
        server.complete(random_prompt(next(seeds), LONG_CONTEXT), 2)
        return {role: size - before[role] for role, size in mebibytes(server, "RssAnon").items()}


def report_cache(checkpoint: Path) -> None:
    flags = LAYOUTS["context parallel"]
    whole = cache_growth(checkpoint)["front"]
    growth = cache_growth(checkpoint, *flags)
    report = plan(checkpoint, *flags)
    print()
    header(f"135M, cache from 1,024 to {LONG_CONTEXT:,} tokens", "MiB", "share", "predicted")
    row("one process", f"{whole:.0f}", "", "")
    for rank, planned in enumerate(report["ranks"]):
        share = planned["kv_bytes_per_token"] / report["kv_bytes_per_token"]
        grown = growth[f"rank {rank}"]
        row(f"rank {rank}", f"{grown:.0f}", f"{grown / whole:.1%}", f"{share:.1%}")


def report_prediction(checkpoint: Path) -> None:
    print("\nA prediction by the cost model, for hosts like this one. Nothing here is measured.\n")
    header(f"{LARGE_MODEL}, int8, against one host", "prefill", "one stream", "many streams")
    keys = [f"{kind}_tokens_per_second" for kind in ["prefill", "decode", "concurrent"]]
    for hosts, gbits in itertools.product(HOST_COUNTS, LINK_GBITS):
        report = plan(checkpoint, "--pipeline", str(hosts), "--link-gbits", str(gbits))
        by_flags = {each["layout"]: each for each in report["layouts"]}
        for layout, (flag, _, *more) in LAYOUTS.items():
            speeds = by_flags[" ".join([flag, str(hosts), *more])]
            gains = (f"{speeds[key] / report['predicted_alone'][key]:.2f}×" for key in keys)
            row(f"{hosts} hosts, {gbits} Gbit/s, {layout}", *gains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps the large model")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    print("\n## Two ranks of one thread each, against one process of one thread", flush=True)
    if set(arguments.rows) & set(SERVED_ROWS):
        measure_servers(models.smollm2(), arguments.rows, arguments.pairs)
    if "cache" in arguments.rows:
        report_cache(models.smollm2())
    if "prediction" in arguments.rows:
        report_prediction(models.checkpoint(LARGE_MODEL, arguments.work))


if __name__ == "__main__":
    main()
