"""A Tandem server on loopback that answers in token ids."""

import json
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Server:
    url: str

    def is_healthy(self) -> bool:
        try:
            urllib.request.urlopen(f"{self.url}/health").close()
        except OSError:
            return False
        return True

    def post(self, path: str, body: object) -> Any:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise SystemExit(f"Tandem refused a prompt: {error.read().decode()}") from error

    def prompt_ids(self, prompt: str) -> list[int]:
        reply = self.post("/chat_tokenize", {"messages": [{"role": "user", "content": prompt}]})
        return [token["id"] for token in reply["tokenize_response"]]

    def reply_ids(self, prompt_ids: list[int], max_tokens: int) -> list[int]:
        body = {
            "prompt": prompt_ids,
            "max_tokens": max_tokens,
            "temperature": 0,
            "logprobs": 0,
            "return_tokens_as_token_ids": True,
        }
        tokens = self.post("/v1/completions", body)["choices"][0]["logprobs"]["tokens"]
        return [int(token.removeprefix("token_id:")) for token in tokens]


@contextmanager
def serve(tandem: Path, model: str) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(tandem), "serve", model, "--host", "127.0.0.1", "--port", str(port)]
    server = Server(f"http://127.0.0.1:{port}")
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            # No deadline: the model may have to download first.
            while not server.is_healthy():
                if process.poll() is not None:
                    log.seek(0)
                    raise SystemExit(f"Tandem did not start:\n{log.read()}")
                time.sleep(0.2)
            yield server
        finally:
            process.kill()
