"""A server's peak memory, from its start through a long prompt and concurrent streams."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from configs import Config
from files import read_json
from serving import (
    STREAM_OUTPUT_TOKENS,
    STREAM_PROMPT_TOKENS,
    STREAMS,
    Server,
    launch,
    random_prompt,
)
from shapes import head_size, is_recurrent, linear_attention


def anonymous_bytes(server: Server) -> int:
    """Leaves out mapped files."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * sum(int(kibibytes) for kibibytes in re.findall(r"RssAnon:\s+(\d+)", status))


@contextmanager
def sampling(server: Server, seconds_apart: float) -> Iterator[list[int]]:
    """Its anonymous memory, from the start of the block to its end."""
    samples = [anonymous_bytes(server)]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(seconds_apart):
            samples.append(anonymous_bytes(server))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def peak_bytes(command: list[str | Path], prompt_tokens: int) -> int:
    with launch(command) as server, sampling(server, 0.001) as samples:
        server.wait_until_healthy()
        server.complete(random_prompt(-1, prompt_tokens), 1)
        server.stream_rate(seed=1)
    return max(samples)


def layer_cache_bytes(config: Config, layer: int, tokens: int) -> int:
    """A stream's recurrent state in f32, or else its latents or its keys and values in f16."""
    if is_recurrent(config, layer):
        channels, _, taps = linear_attention(config)["conv1d.weight"]
        head = config["linear_key_head_dim"] * config["linear_value_head_dim"]
        return int(4 * (config["linear_num_value_heads"] * head + channels * (taps - 1)))
    if "kv_lora_rank" in config:
        return int(2 * tokens * (config["kv_lora_rank"] + config["qk_rope_head_dim"]))
    return int(2 * tokens * 2 * config["num_key_value_heads"] * head_size(config))


def cache_bytes(checkpoint: Path) -> int:
    """What the concurrent streams hold at their end."""
    config = read_json(checkpoint / "config.json")
    tokens = STREAM_PROMPT_TOKENS + STREAM_OUTPUT_TOKENS
    layers = range(config["num_hidden_layers"])
    return STREAMS * sum(layer_cache_bytes(config, layer, tokens) for layer in layers)
