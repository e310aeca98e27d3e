"""Shows whether ten times the work takes more time or memory than its arithmetic and cache need."""

import argparse
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import memory
import models
from configs import LLAMA_3_2_1B, Config
from product import Tandem
from random_checkpoints import write_checkpoint
from serving import STREAM_OUTPUT_TOKENS, STREAM_PROMPT_TOKENS, Server, random_prompts, warm_server
from shapes import head_size, tensor_shapes
from table import header, row

TINY: Config = LLAMA_3_2_1B | {
    "num_hidden_layers": 3,
    "hidden_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "intermediate_size": 512,
    "vocab_size": 49152,
    "max_position_embeddings": 32768,
}
# A load is repeated, for a median, until it has run this long.
ENOUGH_SECONDS = 2


@dataclass
class Load:
    streams: int
    prompt_tokens: int
    output_tokens: int

    def rows(self) -> int:
        """Of one stream. Its last token is never read."""
        return self.prompt_tokens + self.output_tokens - 1

    def operations(self, config: Config) -> int:
        shapes = tensor_shapes(config)
        weights = sum(math.prod(shape) for name, shape in shapes.items() if "_proj" in name)
        head = config["hidden_size"] * config["vocab_size"]
        # A row meets the key and the value of every row up to itself.
        meetings = self.rows() * (self.rows() + 1) // 2
        width = config["num_hidden_layers"] * config["num_attention_heads"] * head_size(config)
        products = self.rows() * weights + self.output_tokens * head + meetings * 2 * width
        return int(2 * self.streams * products)

    def cache_bytes(self, config: Config) -> int:
        layers = range(config["num_hidden_layers"])
        return self.streams * sum(memory.layer_cache_bytes(config, i, self.rows()) for i in layers)


LOADS = {
    "a prompt of {0.prompt_tokens:,}": [Load(1, tokens, 1) for tokens in [3_200, 32_000]],
    "{0.streams} streams": [
        Load(streams, STREAM_PROMPT_TOKENS, STREAM_OUTPUT_TOKENS) for streams in [16, 160]
    ],
}


def processor_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(tandem: Tandem, load: Load) -> tuple[float, float, int]:
    """Seconds, a fresh server's processor seconds, and its peak bytes above idle."""
    times: list[float] = []
    with (
        warm_server(tandem.command("serve", "int8", "--no-prefix-cache")) as server,
        memory.sampling(server, 0.01) as samples,
        ThreadPoolExecutor(load.streams) as clients,
    ):
        idle = processor_seconds(server)
        while sum(times) < ENOUGH_SECONDS:
            prompts = random_prompts(len(times), load.streams, load.prompt_tokens)
            start = time.perf_counter()
            list(clients.map(server.complete, prompts, [load.output_tokens] * load.streams))
            times.append(time.perf_counter() - start)
        busy = (processor_seconds(server) - idle) / len(times)
    return median(times), busy, max(samples) - samples[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        write_checkpoint(TINY, models.smollm2(), Path(folder))
        tandem = Tandem(Path(folder), arguments.threads)
        header(
            "work, int8",
            "seconds",
            "CPU seconds",
            "G operations",
            "peak MB above idle",
            "MB of KV cache",
        )
        for title, loads in LOADS.items():
            figures = []
            for load in loads:
                seconds, busy, peak = measure(tandem, load)
                operations, cache = load.operations(TINY), load.cache_bytes(TINY)
                figures.append([seconds, busy, operations / 1e9, peak / 1e6, cache / 1e6])
                row(title.format(load), *(f"{figure:.2f}" for figure in figures[-1]))
            growth = (
                large / small if small else math.inf for small, large in zip(*figures, strict=True)
            )
            row("growth", *(f"{factor:.1f}×" for factor in growth))


if __name__ == "__main__":
    main()
