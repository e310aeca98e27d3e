"""Starts a server on loopback, and puts the same load on it whichever it is."""

import json
import os
import random
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ.get("TANDEM_BUILD", Path(__file__).parent.parent / "build")).resolve()
PROMPT_TOKENS = 512
LONG_PROMPT_TOKENS = 4096
OUTPUT_TOKENS = 64
STREAMS = 16
STREAM_PROMPT_TOKENS = 64
STREAM_OUTPUT_TOKENS = 48
START_SECONDS = 300
# After a random prompt a model repeats itself, which would flatter drafts.
NO_DRAFTS = ["--speculate", "off"]


@dataclass
class Timing:
    first_event: float  # seconds from the request
    last_event: float
    cached_tokens: int


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    url: str

    def wait_until_healthy(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                urllib.request.urlopen(f"{self.url}/health").close()
                return
            except OSError:
                time.sleep(0.02)
        raise RuntimeError(f"{self.process.args!r} did not start")

    def events(self, path: str, body: object) -> Iterator[bytes]:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as reply:
            yield from (line[6:] for line in reply if line.startswith(b"data: {"))

    def complete(self, prompt: list[int], output_tokens: int, model: str | None = None) -> Timing:
        body = {
            "prompt": prompt,
            "max_tokens": output_tokens,
            "temperature": 0,
            "ignore_eos": True,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if model:
            body["model"] = model
        start = time.perf_counter()
        events = [(time.perf_counter(), event) for event in self.events("/v1/completions", body)]
        end, last = events[-1]
        reply = json.loads(last)
        usage = reply.get("usage", {})
        if (usage.get("prompt_tokens"), usage.get("completion_tokens")) != (
            len(prompt),
            output_tokens,
        ):
            raise RuntimeError(f"{self.process.args!r} did other work than was asked: {last!r}")
        if model and reply.get("model") != model:
            raise RuntimeError(f"{self.process.args!r} did not answer as {model}: {last!r}")
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        return Timing(events[0][0] - start, end - start, cached)

    def prefill_rate(self, prompt: list[int]) -> float:
        timing = self.complete(prompt, 1)
        if timing.cached_tokens:
            raise RuntimeError(f"{self.process.args!r} had {timing.cached_tokens} tokens cached")
        return len(prompt) / timing.first_event

    def decode_rate(self, prompt: list[int], steps: int) -> float:
        """From the first token to the last."""
        timing = self.complete(prompt, steps + 1)
        return steps / (timing.last_event - timing.first_event)

    def stream_rate(self, seed: int, models: Sequence[str | None] = (None,) * STREAMS) -> float:
        """Output tokens a second, with a stream for each of `models`, where None is the base.

        A new seed meets no cached prefix.
        """
        streams = len(models)
        prompts = random_prompts(seed, streams, STREAM_PROMPT_TOKENS)
        start = time.perf_counter()
        with ThreadPoolExecutor(streams) as clients:
            list(clients.map(self.complete, prompts, [STREAM_OUTPUT_TOKENS] * streams, models))
        return streams * STREAM_OUTPUT_TOKENS / (time.perf_counter() - start)


def random_prompt(seed: int, length: int) -> list[int]:
    return random.Random(seed).choices(range(300, 49000), k=length)


def random_prompts(seed: int, count: int, length: int) -> list[list[int]]:
    return [random_prompt(seed * count + i, length) for i in range(count)]


@contextmanager
def launch(command: list[str | Path]) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield Server(process, f"http://127.0.0.1:{port}")
        finally:
            process.kill()


@contextmanager
def warm_server(command: list[str | Path]) -> Iterator[Server]:
    with launch(command) as server:
        server.wait_until_healthy()
        server.complete(random_prompt(-1, STREAM_PROMPT_TOKENS)[::-1], 4)
        yield server
