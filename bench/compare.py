"""Runs Tandem and llama.cpp side by side, and prints median ratios. See docs/performance.md."""

import argparse
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import memory
import models
import quality
from peer import Peer, output_of
from serving import BUILD, NO_DRAFTS, STREAMS, warm_server
from table import header, interleave, row
from tuning import Tuning

PROMPT_TOKENS = 512
OUTPUT_TOKENS = 64
# Each row, with the peer's settings that it needs.
ROWS = {
    "prefill": ["prefill"],
    "fastest-prefill": ["fastest_format", "fastest_prefill"],
    "decode": ["decode"],
    "streams": ["serving"],
    "divergence": [],
    "memory": [],
}
FEWER_ROWS = dict.fromkeys(["DeepSeek", "Qwen3.5"], ["prefill", "decode", "divergence"])


class Comparison:
    def __init__(self, peer: Peer, rows: list[str], pairs: int, text_chunks: int) -> None:
        self.peer = peer
        self.rows = [name for name in ROWS if name in rows]
        self.text_chunks = text_chunks
        self.pairs = pairs
        tuning = Tuning(peer, PROMPT_TOKENS, OUTPUT_TOKENS)
        self.settings = {setting: tuning[setting] for name in self.rows for setting in ROWS[name]}

    def tandem(self, command: str, *flags: str) -> list[str | Path]:
        threads = ["--threads", str(self.peer.threads)]
        return [BUILD / "tandem", command, self.peer.checkpoint, *threads, *NO_DRAFTS, *flags]

    def tandem_bench(self, prompt_tokens: int, output_tokens: int) -> Any:
        sizes = ["--prompt-tokens", str(prompt_tokens), "--output-tokens", str(output_tokens)]
        sizes += ["--repeats", str(self.peer.repeats)]
        return json.loads(output_of(self.tandem("bench", *sizes, "--streams", "1", "--json")))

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
        settings = self.settings
        measures: dict[str, Callable[[], None]] = {
            "prefill": lambda: self.prefill("Q8_0", settings["prefill"]),
            "fastest-prefill": lambda: self.prefill(
                settings["fastest_format"], settings["fastest_prefill"]
            ),
            "decode": self.decode,
            "streams": self.streams,
            "divergence": self.divergence,
            "memory": self.peak_memory,
        }
        print(f"llama.cpp's best settings: {json.dumps(settings)}\n")
        header("work, int8 against Q8_0 unless named", "Tandem", "llama.cpp", "ratio")
        for name in self.rows:
            measures[name]()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--work", type=Path, required=True, help="keeps models and settings")
    parser.add_argument("--models", nargs="+", choices=models.NAMES, default=models.NAMES)
    parser.add_argument("--rows", nargs="+", choices=ROWS, help="the default depends on the model")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--pairs", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.models:
        print(f"\n## {name}, {arguments.threads} threads\n", flush=True)
        work = arguments.work / name
        work.mkdir(parents=True, exist_ok=True)
        checkpoint = models.checkpoint(name, arguments.work)
        # The larger models' runs are long enough to be steady, and their weights are random.
        repeats, text_chunks = (3, 16) if name == "135M" else (1, 2)
        peer = Peer(arguments.peer, checkpoint, work, arguments.threads, repeats)
        rows = arguments.rows or FEWER_ROWS.get(name, list(ROWS))
        Comparison(peer, rows, arguments.pairs, text_chunks).run()


if __name__ == "__main__":
    main()
