"""A server's peak memory, from its start through a long prompt and concurrent streams."""

import re
import threading
from pathlib import Path

from models import read_json
from serving import STREAM_OUTPUT_TOKENS, STREAM_PROMPT_TOKENS, STREAMS, launch, random_prompt


def peak_bytes(command: list[str | Path], prompt_tokens: int) -> int:
    """Anonymous memory, sampled every millisecond: that leaves out mapped files."""
    samples = []
    done = threading.Event()
    with launch(command) as server:
        status = Path(f"/proc/{server.process.pid}/status")

        def sample() -> None:
            while not done.wait(0.001):
                samples.extend(re.findall(r"RssAnon:\s+(\d+)", status.read_text()))

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            server.wait_until_healthy()
            server.complete(random_prompt(-1, prompt_tokens), 1)
            server.stream_rate(seed=1)
        finally:
            done.set()
            sampler.join()
    return max(int(kibibytes) for kibibytes in samples) * 1024


def cache_bytes(checkpoint: Path) -> int:
    """What the concurrent streams hold in f16 keys and values at their end."""
    config = read_json(checkpoint / "config.json")
    width = config["hidden_size"] // config["num_attention_heads"] * config["num_key_value_heads"]
    tokens = STREAMS * (STREAM_PROMPT_TOKENS + STREAM_OUTPUT_TOKENS)
    return int(tokens * config["num_hidden_layers"] * 2 * width * 2)
