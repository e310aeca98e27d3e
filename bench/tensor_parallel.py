"""Measures two tensor-parallel ranks on SmolLM2-1.7B, a thread each. See docs/performance.md."""

import argparse
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median

import models
from namespaces import Network
from peer import ATTENTION, Peer, climb
from rank_probes import (
    OUTPUT_TOKENS,
    command,
    decode_rate,
    mebibytes,
    plan,
    prefill_rate,
    seeds,
    serve_command,
)
from serving import PROMPT_TOKENS, Server, random_prompt, warm_server
from table import header, interleave, ratios, row, spread, take_turns

ROWS = ["local", "tcp", "gigabit", "memory", "rpc"]
SHARES = ["--tensor-parallel", "2"]
PROMPT = random_prompt(0, 8)
DELAY_MICROSECONDS = 200


def outside_the_hub_cache(checkpoint: Path, folder: Path) -> Path:
    """Hosts would download a model that lies there."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in checkpoint.iterdir():
        with suppress(FileExistsError):
            (folder / file.name).symlink_to(file.resolve())
    return folder


def compare(title: str, checkpoint: Path, flags: list[str], rounds: int) -> None:
    load = ["--prompt-tokens", str(PROMPT_TOKENS), "--context-tokens", str(OUTPUT_TOKENS // 2)]
    report = plan(checkpoint, "--threads", "1", *flags, *load)
    with (
        warm_server(serve_command(checkpoint)) as single,
        warm_server(serve_command(checkpoint, *flags)) as ranks,
        warm_server(command("serve", checkpoint, "--threads", "2")) as threads,
    ):
        for work, rate in [
            ("decode", partial(decode_rate, PROMPT)),
            ("prefill", partial(prefill_rate, PROMPT_TOKENS)),
        ]:
            sides = [partial(rate, server) for server in (ranks, single, threads)]
            ours, alone, threaded = take_turns(rounds, sides)
            said, said_alone = (
                report[key][f"{work}_tokens_per_second"] for key in ["predicted", "predicted_alone"]
            )
            measured = [f"{median(ours):.1f}", f"{median(alone):.1f}", spread(ratios(ours, alone))]
            row(
                f"{title}, {work}",
                *measured,
                f"{said:.1f}, {said / said_alone:.2f}×",
                spread(ratios(threaded, alone)),
            )


def compare_over_tcp(checkpoint: Path, rows: list[str], rounds: int) -> None:
    with ExitStack() as stack:
        network = Network(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())), 2)
        stack.enter_context(network.entered())
        flags = [*SHARES, *network.flags()]
        if "tcp" in rows:
            compare("TCP", checkpoint, flags, rounds)
        if "gigabit" not in rows:
            return
        title = f"1 Gbit/s with {DELAY_MICROSECONDS} µs of delay"
        try:
            network.shape(1, DELAY_MICROSECONDS)
        except OSError:
            title = "1 Gbit/s (this kernel cannot add delay)"
            network.shape(1)
        compare(title, checkpoint, flags, rounds)


def peaks(checkpoint: Path, *flags: str) -> dict[str, float]:
    """Each process's resident memory, mapped files included, from its start through a prompt."""
    with warm_server(serve_command(checkpoint, *flags)) as server:
        server.complete(random_prompt(next(seeds), PROMPT_TOKENS), 8)
        return mebibytes(server, "VmHWM")


def report_memory(checkpoint: Path) -> None:
    whole = peaks(checkpoint)["front"]
    print()
    header("peak resident memory", "MiB", "of one process's", "predicted share of the weights")
    row("one process", f"{whole:.0f}", "", "")
    for flags in [SHARES, ["--pipeline", "2"]]:
        report, found = plan(checkpoint, *flags), peaks(checkpoint, *flags)
        all_bytes = report["memory_by_precision"]["int8"]["weight_bytes"]
        for rank, planned in enumerate(report["ranks"]):
            peak, share = found[f"rank {rank}"], planned["weight_bytes"] / all_bytes
            row(f"{flags[0]}, rank {rank}", f"{peak:.0f}", f"{peak / whole:.1%}", f"{share:.1%}")


@contextmanager
def rpc_server(programs: Path, core: int) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    words = ["taskset", "-c", str(core), str(programs / "ggml-rpc-server"), "-t", "1"]
    words += ["-H", address[0], "-p", str(address[1])]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(address):
                    break
                time.sleep(0.05)
            yield f"{address[0]}:{address[1]}"
        finally:
            process.kill()


def compare_with_rpc(peer: Peer, ranks: Server, rounds: int) -> None:
    def rate(flags: list[str]) -> float:
        """A split that it cannot run counts as slow."""
        try:
            found = peer.rate("Q8_0", flags, 0, OUTPUT_TOKENS)
        except RuntimeError:
            found = 0
        print(f"llama.cpp with {' '.join(flags[2:])}: {found:.1f}", flush=True)
        return found

    with ExitStack() as stack:
        cores = sorted(os.sched_getaffinity(0))[:2]
        servers = ",".join(stack.enter_context(rpc_server(peer.programs, core)) for core in cores)
        print()
        best = climb(rate, [["--rpc", servers]], [["-sm", "layer"], ["-sm", "tensor"]], ATTENTION)
        print()
        header("one stream", "Tandem", "llama.cpp's RPC", "ratio")
        interleave(
            " ".join(best[2:]),
            rounds,
            partial(decode_rate, PROMPT, ranks),
            lambda _: peer.rate("Q8_0", best, 0, OUTPUT_TOKENS),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs, with RPC")
    parser.add_argument("--work", type=Path, required=True, help="keeps the GGUF files")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    rows, work = arguments.rows, arguments.work / "1.7B"
    checkpoint = outside_the_hub_cache(models.download("1.7B"), work / "checkpoint")
    header("1.7B, int8, tokens/s", "two ranks", "one process", "ratio", "predicted", "two threads")
    if "local" in rows:
        compare("shared memory", checkpoint, SHARES, arguments.pairs)
    if "tcp" in rows or "gigabit" in rows:
        compare_over_tcp(checkpoint, rows, arguments.pairs)
    if "memory" in rows:
        report_memory(checkpoint)
    if "rpc" in rows:
        with warm_server(serve_command(checkpoint, *SHARES)) as ranks:
            compare_with_rpc(Peer(arguments.peer, checkpoint, work, 1, 1), ranks, arguments.pairs)


if __name__ == "__main__":
    main()
