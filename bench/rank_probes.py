"""What the benchmarks of several ranks measure on a server, and what `tandem plan` predicts."""

import itertools
import json
import re
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any

from serving import BUILD, NO_DRAFTS, Server, random_prompt

OUTPUT_TOKENS = 64

# No prompt comes twice, so none meets a cached prefix.
seeds = itertools.count(1 << 10)


def command(verb: str, checkpoint: Path, *flags: str) -> list[str | Path]:
    return [BUILD / "tandem", verb, checkpoint, "--precision", "int8", *NO_DRAFTS, *flags]


def serve_command(checkpoint: Path, *flags: str) -> list[str | Path]:
    return command("serve", checkpoint, "--threads", "1", *flags)


def plan(checkpoint: Path, *flags: str) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(
        subprocess.check_output(command("plan", checkpoint, *flags, "--json"))
    )
    return report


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


def mebibytes(server: Server, field: str) -> dict[str, float]:
    """A field of /proc/PID/status, by role."""
    return {
        role: int(re.findall(rf"{field}:\s+(\d+)", (process / "status").read_text())[0]) / 1024
        for role, process in processes(server).items()
    }


def prefill_rate(tokens: int, server: Server, _round: int) -> float:
    return server.prefill_rate(random_prompt(next(seeds), tokens))


def decode_rate(prompt: list[int], server: Server, _round: int) -> float:
    """From the first token to the last."""
    body = {"prompt": prompt, "max_tokens": OUTPUT_TOKENS}
    # With logprobs, even a token that has no text yet gets an event.
    options = {"temperature": 0, "ignore_eos": True, "logprobs": 0, "stream": True}
    arrivals = [time.perf_counter() for _ in server.events("/v1/completions", body | options)]
    return (OUTPUT_TOKENS - 1) / (arrivals[-1] - arrivals[0])
