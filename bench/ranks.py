"""Measures two local ranks against one process, a thread each. See docs/performance.md."""

import argparse
import itertools
import json
import re
import subprocess
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import models
from serving import BUILD, NO_DRAFTS, Server, random_prompt, warm_server
from table import header, interleave, row

SERVED_ROWS = ["prefill", "streams", "decode", "bytes", "idle"]
ROWS = [*SERVED_ROWS, "memory", "prediction"]
LAYOUTS = {"pipeline": "--pipeline", "context parallel": "--context-parallel"}
LARGE_MODEL = "1B"
PROMPT_TOKENS = 4096
SHORT_PROMPT_TOKENS = 512
OUTPUT_TOKENS = 64
STREAM_COUNTS = [64, 16]
SETTLE_SECONDS = 6  # ranks poll more often for a while after a step
IDLE_SECONDS = 5
HOST_COUNTS = [4, 8]
LINK_GBITS = [1, 10]

# No prompt comes twice, so none meets a cached prefix.
seeds = itertools.count(1 << 10)


def command(verb: str, checkpoint: Path, *flags: str) -> list[str | Path]:
    return [BUILD / "tandem", verb, checkpoint, "--precision", "int8", *NO_DRAFTS, *flags]


def serve_command(checkpoint: Path, *flags: str) -> list[str | Path]:
    return command("serve", checkpoint, "--threads", "1", *flags)


def metric(server: Server, name: str) -> float:
    with urllib.request.urlopen(f"{server.url}/metrics") as reply:
        return float(re.findall(rf"^{name} (\S+)", reply.read().decode(), re.MULTILINE)[0])


def processes(server: Server) -> dict[str, Path]:
    """The /proc folders of a server and its descendants, by their roles."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[stat.parent] = stat.read_text().rpartition(")")[2].split()[1]
    family = [Path(f"/proc/{server.process.pid}")]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member.name]
    roles = {"front": family[0]}
    for member in family[1:]:
        rank = re.search(rb"OMPI_COMM_WORLD_RANK=(\d+)", (member / "environ").read_bytes())
        roles[f"rank {int(rank[1])}" if rank else (member / "comm").read_text().strip()] = member
    return roles


def prefill_rate(server: Server, _pair: int) -> float:
    prompt = random_prompt(next(seeds), PROMPT_TOKENS)
    start = time.perf_counter()
    server.complete(prompt, 1)
    return PROMPT_TOKENS / (time.perf_counter() - start)


def stream_rate(streams: int, server: Server, _pair: int) -> float:
    return server.stream_rate(next(seeds) * max(STREAM_COUNTS), [None] * streams)


def decode_rate(server: Server, _pair: int) -> float:
    """From the first token to the last."""
    body = {"prompt": random_prompt(next(seeds), 8), "max_tokens": OUTPUT_TOKENS}
    # With logprobs, even a token that has no text yet gets an event.
    options = {"temperature": 0, "ignore_eos": True, "logprobs": 0, "stream": True}
    arrivals = [time.perf_counter() for _ in server.events("/v1/completions", body | options)]
    return (OUTPUT_TOKENS - 1) / (arrivals[-1] - arrivals[0])


def compare_speeds(single: Server, spread: dict[str, Server], rows: list[str], pairs: int) -> None:
    work: list[tuple[str, str, Callable[[Server, int], float]]] = [
        ("prefill", f"prefill of {PROMPT_TOKENS:,} tokens", prefill_rate),
        *(("streams", f"{n} streams over HTTP", partial(stream_rate, n)) for n in STREAM_COUNTS),
        ("decode", "decode of one stream", decode_rate),
    ]
    work = [each for each in work if each[0] in rows]
    if work:
        print()
        header("135M, int8, tokens/s", "two ranks", "one process", "ratio")
    for (_, title, rate), (layout, server) in itertools.product(work, spread.items()):
        interleave(f"{title}, {layout}", pairs, partial(rate, server), partial(rate, single))
    if any(metric(each, "tandem_prefix_cache_hit_tokens_total") for each in spread.values()):
        raise RuntimeError("a prompt has met the prefix cache")


def sent_bytes(server: Server, prompt_tokens: int, output_tokens: int) -> float:
    def total_after_a_step() -> float:
        """A rank's count travels with the next step."""
        server.complete(random_prompt(next(seeds), 1), 1)
        time.sleep(0.1)  # a step's report may follow its token
        return metric(server, "tandem_rank_sent_bytes_total")

    first, before = total_after_a_step(), total_after_a_step()
    server.complete(random_prompt(next(seeds), prompt_tokens), output_tokens)
    return total_after_a_step() - before - (before - first)


def report_bytes(spread: dict[str, Server]) -> None:
    print()
    header("135M, bytes sent by all ranks", "per prompt token", "per output token")
    for layout, server in spread.items():
        prompt = sent_bytes(server, SHORT_PROMPT_TOKENS, 1) / SHORT_PROMPT_TOKENS
        output = sent_bytes(server, 1, OUTPUT_TOKENS) / OUTPUT_TOKENS
        row(layout, f"{prompt:,.0f}", f"{output:,.0f}")


def cpu_seconds(process: Path) -> float:
    """The scheduler's count, since clock ticks are too coarse for a few percent."""
    threads = process.glob("task/*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def report_idle(spread: dict[str, Server]) -> None:
    time.sleep(SETTLE_SECONDS)
    jobs = {layout: processes(server) for layout, server in spread.items()}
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


def measure_servers(rows: list[str], pairs: int) -> None:
    checkpoint = models.smollm2()
    with ExitStack() as stack:
        single = stack.enter_context(warm_server(serve_command(checkpoint)))
        spread = {
            layout: stack.enter_context(warm_server(serve_command(checkpoint, flag, "2")))
            for layout, flag in LAYOUTS.items()
        }
        compare_speeds(single, spread, rows, pairs)
        if "bytes" in rows:
            report_bytes(spread)
        if "idle" in rows:
            report_idle(spread)


def peak_mebibytes(checkpoint: Path, *flags: str) -> dict[str, float]:
    """Each process's resident memory, mapped files included, from its start through a prompt."""
    with warm_server(serve_command(checkpoint, *flags)) as server:
        server.complete(random_prompt(next(seeds), SHORT_PROMPT_TOKENS), 8)
        return {
            role: int(re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text())[0]) / 1024
            for role, process in processes(server).items()
        }


def report_memory(checkpoint: Path) -> None:
    whole = peak_mebibytes(checkpoint)["front"]
    print()
    header(f"{LARGE_MODEL}, int8, two stages", "peak resident MiB", "of one process's")
    peaks = sorted(peak_mebibytes(checkpoint, "--pipeline", "2").items())
    for role, peak in [("one process", whole), *peaks]:
        row(role, f"{peak:.0f}", f"{peak / whole:.0%}")


def report_prediction(checkpoint: Path) -> None:
    def predict(title: str, flag: str, hosts: int, gbits: int) -> None:
        flags = [flag, str(hosts), "--link-gbits", str(gbits), "--json"]
        plan = json.loads(subprocess.check_output(command("plan", checkpoint, *flags)))
        keys = [f"{kind}_tokens_per_second" for kind in ["prefill", "decode", "concurrent"]]
        ratios = [plan["predicted"][key] / plan["predicted_alone"][key] for key in keys]
        row(title, *(f"{ratio:.2f}×" for ratio in ratios))

    print("\nA prediction by the cost model, for hosts like this one. Nothing here is measured.\n")
    header(f"{LARGE_MODEL}, int8, against one host", "prefill", "one stream", "many streams")
    for (layout, flag), hosts, gbits in itertools.product(LAYOUTS.items(), HOST_COUNTS, LINK_GBITS):
        predict(f"{hosts} hosts, {layout}, {gbits} Gbit/s", flag, hosts, gbits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps the large model")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    print("\n## Two ranks of one thread each, against one process of one thread", flush=True)
    if set(arguments.rows) & set(SERVED_ROWS):
        measure_servers(arguments.rows, arguments.pairs)
    if "memory" in arguments.rows:
        report_memory(models.checkpoint(LARGE_MODEL, arguments.work))
    if "prediction" in arguments.rows:
        report_prediction(models.checkpoint(LARGE_MODEL, arguments.work))


if __name__ == "__main__":
    main()
