"""Measures what LoRA adapters cost concurrent streams. See docs/performance.md."""

import argparse
import os
from pathlib import Path

import models
from random_checkpoints import write_adapter
from serving import BUILD, NO_DRAFTS, warm_server
from table import header, interleave

MODEL = "1B"
ADAPTERS = ["lora-1", "lora-2", "lora-3", "lora-4"]
RANK = 16
STREAMS_EACH = 2


def adapter_flags(work: Path) -> list[str]:
    flags = []
    for seed, name in enumerate(ADAPTERS, start=1):
        folder = work / MODEL / "adapters" / name
        if not (folder / "adapter_config.json").exists():
            write_adapter(models.RANDOM_MODELS[MODEL], RANK, seed, folder)
        flags += ["--lora", f"{name}={folder}"]
    return flags


def compare(command: list[str | Path], flags: list[str], pairs: int) -> None:
    mixed = ADAPTERS * STREAMS_EACH
    base = [None] * len(mixed)
    with warm_server([*command, *flags]) as adapted, warm_server(command) as plain:
        # The first use of an adapter stays out of the measurement.
        adapted.stream_rate(0, mixed)
        plain.stream_rate(0, base)
        header("work, int8", f"{len(ADAPTERS)} adapters of rank {RANK}", "none loaded", "ratio")
        interleave(
            f"{len(mixed)} streams over HTTP, tokens/s",
            pairs,
            lambda seed: adapted.stream_rate(seed, mixed),
            lambda seed: plain.stream_rate(seed, base),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps the model and adapters")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--pairs", type=int, default=5)
    arguments = parser.parse_args()
    print(f"\n## {MODEL}, {arguments.threads} threads\n", flush=True)
    checkpoint = models.checkpoint(MODEL, arguments.work)
    settings = ["--precision", "int8", "--threads", str(arguments.threads)]
    command: list[str | Path] = [BUILD / "tandem", "serve", checkpoint, *settings, *NO_DRAFTS]
    compare(command, adapter_flags(arguments.work), arguments.pairs)


if __name__ == "__main__":
    main()
