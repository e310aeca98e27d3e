"""Newer families at their real shapes with random weights, cut to a few periods of their layers.

Tandem and llama.cpp run the very same GGUF file. Sparse attention is timed at two depths.
"""

import argparse
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import family_shapes
from peer import Peer
from product import Tandem
from random_gguf import Model, write_model
from serving import PROMPT_TOKENS, Server, launch
from table import header, interleave, ratios, row, spread, take_turns

DECODED_TOKENS = 32
REPEATS = 2  # in one start of a program; with one, llama-bench would skip its full warm-up
# Each one's shapes, and the layers in a period of their pattern.
Shapes = dict[str, tuple[Callable[..., Model], int]]
RACED: Shapes = {
    "Gemma-4-E2B": (family_shapes.gemma4_e2b, 5),
    "gpt-oss-20b": (family_shapes.gpt_oss_20b, 2),
    "Qwen3-Next-80B-A3B": (family_shapes.qwen3_next_80b, 4),
}
SPARSE: Shapes = {
    "DeepSeek-V3.2": (family_shapes.deepseek_v32, 1),
    "GLM-5": (family_shapes.glm5, 1),
    "Qwen3.8-Flash-Next": (family_shapes.qwen4_flash_next, 4),
}
FORM = "Q8_0"


class Bench:
    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        shapes, period = (RACED | SPARSE)[name]
        self.model = shapes(arguments.periods * period) if arguments.periods else shapes()
        layers = self.model.keys["block_count"]
        self.arguments = arguments
        self.path: Path = arguments.work / f"{name}-{layers}" / f"{FORM}.gguf"
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_model(self.model, self.path)
        self.title = f"{name}, {layers} layers, {self.path.stat().st_size / 1e9:.1f} GB"

    def prompt(self, seed: int, length: int) -> list[int]:
        return random.Random(seed).choices(range(self.model.vocabulary), k=length)

    def command(self, context: int) -> list[str | Path]:
        flags = ["--max-total-tokens", str(context), "--kv-cache-tokens", str(2 * context)]
        tandem = Tandem(self.path, self.arguments.threads)
        return tandem.command("serve", "stored", "--weight-cache-gib", "0", *flags)

    def prefill(self, server: Server, seed: int) -> float:
        return server.prefill_rate(self.prompt(seed, PROMPT_TOKENS))

    def decode(self, server: Server, seed: int) -> float:
        return server.decode_rate(self.prompt(seed, 1), DECODED_TOKENS)

    def ours(self, work: Callable[[Server, int], float], seed: int) -> float:
        """Starts afresh, as llama-bench does, so that the two never share the memory."""
        with launch(self.command(2 * PROMPT_TOKENS)) as server:
            server.wait_until_healthy()
            work(server, 0)
            return median(work(server, seed * REPEATS + each) for each in range(REPEATS))

    def race(self) -> None:
        rounds, threads = self.arguments.rounds, self.arguments.threads
        peer = Peer(self.arguments.peer, self.path, self.path.parent, threads, REPEATS)
        prefill = peer.best_prefill(FORM, PROMPT_TOKENS)
        interleave(
            f"{self.title}: prefill {PROMPT_TOKENS}, against `{' '.join(prefill)}`",
            rounds,
            partial(self.ours, self.prefill),
            lambda _: peer.rate(FORM, prefill, PROMPT_TOKENS, 0),
        )
        decode = peer.best_decode(FORM, DECODED_TOKENS)
        interleave(
            f"{self.title}: decode, against `{' '.join(decode)}`",
            rounds,
            partial(self.ours, self.decode),
            lambda _: peer.rate(FORM, decode, 0, DECODED_TOKENS),
        )

    def decode_at_depths(self) -> None:
        """Each prompt is read once, and then comes from the prefix cache."""
        depths = self.arguments.depths
        with launch(self.command(max(depths) + 2 * DECODED_TOKENS)) as server:
            server.wait_until_healthy()

            def rate(depth: int, _: int) -> float:
                return server.decode_rate(self.prompt(depth, depth), DECODED_TOKENS)

            sides = [partial(rate, depth) for depth in depths]
            take_turns(1, sides)
            near, far = take_turns(self.arguments.rounds, sides)
        row(self.title, f"{median(near):.1f}", f"{median(far):.1f}", spread(ratios(near, far)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=RACED | SPARSE, default=RACED | SPARSE)
    parser.add_argument("--periods", type=int, help="of each one's layers [as fit in about 6 GB]")
    parser.add_argument("--depths", type=int, nargs=2, default=[4000, 32000])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if raced := [name for name in arguments.models if name in RACED]:
        header("tokens/s", "Tandem", "llama.cpp", "ratio")
        for name in raced:
            Bench(name, arguments).race()
        print()
    if sparse := [name for name in arguments.models if name in SPARSE]:
        header("decode, tokens/s", *(f"at {each:,}" for each in arguments.depths), "a step's cost")
        for name in sparse:
            Bench(name, arguments).decode_at_depths()


if __name__ == "__main__":
    main()
