"""Runs Tandem and llama.cpp side by side, and prints median ratios. See docs/performance.md."""

import argparse
import json
import os
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import memory
import models
import quality
from peer import Peer, output_of
from serving import STREAMS, warm_server

BUILD = Path(__file__).resolve().parent.parent / "build"
PROMPT_TOKENS = 512
OUTPUT_TOKENS = 64


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def interleave(
    title: str, pairs: int, ours: Callable[[int], float], theirs: Callable[[int], float]
) -> None:
    """Each side is given the pair's number, and they take turns to go first."""
    rates: dict[Callable[[int], float], list[float]] = {ours: [], theirs: []}
    for pair in range(1, pairs + 1):
        for side in [ours, theirs] if pair % 2 else [theirs, ours]:
            rates[side].append(side(pair))
    ratios = [our / their for our, their in zip(rates[ours], rates[theirs], strict=True)]
    spread = f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
    row(title, f"{median(rates[ours]):.1f}", f"{median(rates[theirs]):.1f}", spread)


class Comparison:
    def __init__(self, peer: Peer, pairs: int, text_chunks: int) -> None:
        self.peer = peer
        self.text_chunks = text_chunks
        self.pairs = pairs
        self.settings = self.tune_peer()

    def tandem(self, command: str, *flags: str) -> list[str | Path]:
        threads = ["--threads", str(self.peer.threads)]
        return [BUILD / "tandem", command, self.peer.checkpoint, *threads, *flags]

    def tandem_bench(self, prompt_tokens: int, output_tokens: int) -> Any:
        sizes = ["--prompt-tokens", str(prompt_tokens), "--output-tokens", str(output_tokens)]
        sizes += ["--repeats", str(self.peer.repeats)]
        return json.loads(output_of(self.tandem("bench", *sizes, "--streams", "1", "--json")))

    def tune_peer(self) -> Any:
        path = (
            self.peer.work / f"settings-{self.peer.programs.parent.name}-{self.peer.threads}.json"
        )
        if not path.exists():
            prefill = self.peer.best_prefill("Q8_0", PROMPT_TOKENS)
            fastest = self.peer.fastest_prefill_format(prefill, PROMPT_TOKENS)
            settings = {
                "prefill": prefill,
                "fastest_format": fastest,
                "fastest_prefill": self.peer.best_prefill(fastest, PROMPT_TOKENS),
                "decode": self.peer.best_decode(OUTPUT_TOKENS),
                "serving": self.peer.best_serving(),
            }
            path.write_text(json.dumps(settings))
        return models.read_json(path)

    def prefill(self, form: str, flags: list[str]) -> None:
        interleave(
            f"prefill {PROMPT_TOKENS}, tokens/s, against {form}",
            self.pairs,
            lambda _: self.tandem_bench(PROMPT_TOKENS, 1)["prefill_tokens_per_second"],
            lambda _: self.peer.rate(form, flags, PROMPT_TOKENS, 0),
        )

    def decode(self) -> None:
        interleave(
            "one-stream decode, tokens/s",
            self.pairs,
            lambda _: self.tandem_bench(1, OUTPUT_TOKENS)["decode_tokens_per_second"],
            lambda _: self.peer.rate("Q8_0", self.settings["decode"], 0, OUTPUT_TOKENS),
        )

    def streams(self) -> None:
        with (
            warm_server(self.tandem("serve")) as ours,
            warm_server(self.peer.server_command(self.settings["serving"])) as theirs,
        ):
            title = f"{STREAMS} streams over HTTP, tokens/s"
            interleave(
                title, self.pairs, lambda n: ours.stream_rate(n), lambda n: theirs.stream_rate(n)
            )

    def divergence(self) -> None:
        base = self.peer.work / "f32.logprobs"
        if not base.exists():
            text = self.peer.work / "text.txt"
            quality.write_text(text)
            self.peer.write_f32_logprobs(text, self.text_chunks, base.with_suffix(".partial"))
            base.with_suffix(".partial").rename(base)
        for precision, form in [("int8", "Q8_0"), ("int4", "Q4_0")]:
            ours = quality.divergence(
                BUILD / "bench/dump_logits", self.peer.checkpoint, precision, base
            )
            theirs = min(self.peer.divergence(form, ["-fa", use], base) for use in ["on", "off"])
            title = f"KL divergence from f32, {precision} against {form}"
            row(title, f"{ours:.5f}", f"{theirs:.5f}", f"{ours / theirs:.2f}×")

    def peak_memory(self) -> None:
        peak = memory.peak_bytes(self.tandem("serve", "--no-prefix-cache"), PROMPT_TOKENS) / 1e6
        weights = self.tandem_bench(1, 1)["weight_bytes"] / 1e6
        cache = memory.cache_bytes(self.peer.checkpoint) / 1e6
        print(
            f"\nPeak memory: {peak:.0f} MB = weights {weights:.0f} + KV in use {cache:.0f}", end=""
        )
        print(f" + {peak - weights - cache:.0f}")

    def run(self) -> None:
        print(f"llama.cpp's best settings: {json.dumps(self.settings)}\n")
        row("work, int8 against Q8_0 unless named", "Tandem", "llama.cpp", "ratio")
        row(*["---"] * 4)
        self.prefill("Q8_0", self.settings["prefill"])
        self.prefill(self.settings["fastest_format"], self.settings["fastest_prefill"])
        self.decode()
        self.streams()
        self.divergence()
        self.peak_memory()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--work", type=Path, required=True, help="keeps models and settings")
    parser.add_argument("--models", nargs="+", choices=["135M", "1B"], default=["135M", "1B"])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--pairs", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.models:
        print(f"\n## {name}, {arguments.threads} threads\n", flush=True)
        work = arguments.work / name
        work.mkdir(parents=True, exist_ok=True)
        checkpoint = models.checkpoint(name, arguments.work)
        # The larger model's runs are long enough to be steady, and its weights are random.
        repeats, text_chunks = (3, 16) if name == "135M" else (1, 2)
        peer = Peer(arguments.peer, checkpoint, work, arguments.threads, repeats)
        Comparison(peer, arguments.pairs, text_chunks).run()


if __name__ == "__main__":
    main()
