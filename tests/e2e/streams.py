"""Completions whose replies can be compared, token by token, between two servers."""

import json
import shutil
import threading
from pathlib import Path
from typing import Any

from hosts import wait_until
from program import REPO, Server

DRAFTING = REPO / "tests" / "fixtures" / "drafting"
LLAMA = DRAFTING / "llama"  # eight layers


def long_llama(folder: Path) -> Path:
    """A copy whose context lets a request last."""
    config = shutil.copytree(LLAMA, folder / "model") / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 16384})
    )
    return config.parent


def request(prompt_tokens: int, max_tokens: int, **options: Any) -> dict[str, Any]:
    letters = [35 + (prompt_tokens + i * i + i // 7) % 26 for i in range(prompt_tokens)]
    body = {"prompt": letters, "max_tokens": max_tokens, "temperature": 0, "logprobs": 2}
    return body | {"ignore_eos": True} | options


def greedy_and_sampled(prompt_tokens: int, max_tokens: int) -> list[dict[str, Any]]:
    return [
        request(prompt_tokens, max_tokens),
        request(prompt_tokens + 1, max_tokens, temperature=2, seed=1),
        request(prompt_tokens + 2, max_tokens, temperature=1.5, seed=2, frequency_penalty=0.3),
    ]


class Stream:
    """Reads a reply in the background."""

    def __init__(self, server: Server, body: dict[str, Any]) -> None:
        self.events: list[dict[str, Any]] = []
        body = body | {"stream": True, "stream_options": {"include_usage": True}}
        self._reader = threading.Thread(target=self._read, args=(server, body), daemon=True)
        self._reader.start()

    def _read(self, server: Server, body: dict[str, Any]) -> None:
        with server.post("/v1/completions", body, stream=True) as reply:
            for line in reply.iter_lines(chunk_size=None):
                if line.startswith((b"data: {", b"{")):
                    self.events.append(json.loads(line.removeprefix(b"data: ")))

    def last_event(self) -> dict[str, Any]:
        wait_until(lambda: not self._reader.is_alive(), "a stream ends")
        return self.events[-1]

    def result(self) -> tuple[list[Any], int]:
        """Each token's text and logprobs, the reason to finish, and the count in the usage."""
        last = self.last_event()
        assert "usage" in last, last
        choices = [choice for event in self.events for choice in event["choices"]]
        return choices, last["usage"]["completion_tokens"]


def results(server: Server, bodies: list[dict[str, Any]]) -> list[tuple[list[Any], int]]:
    return [stream.result() for stream in [Stream(server, body) for body in bodies]]


def decoding(server: Server, bodies: list[dict[str, Any]]) -> list[Stream]:
    """Returns once each has had some tokens."""
    streams = [Stream(server, body) for body in bodies]
    wait_until(lambda: all(len(stream.events) > 3 for stream in streams), "all streams decode")
    return streams


def wait_for_health(server: Server, status: int) -> None:
    wait_until(lambda: server.get("/health").status_code == status, f"/health is {status}")
