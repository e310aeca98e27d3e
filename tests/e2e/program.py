"""Runs the built `tandem` program."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openai
import requests
from prometheus_client.parser import text_string_to_metric_families

REPO = Path(__file__).resolve().parents[2]
TANDEM = Path(os.environ.get("TANDEM_BUILD", REPO / "build")).resolve() / "tandem"
TINY_MODELS = REPO / "tests" / "fixtures" / "models"
TINY_ADAPTERS = REPO / "tests" / "fixtures" / "adapters"
GOLDENS = REPO / "tests" / "fixtures" / "goldens"
TOOLS_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tandem"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENCE_SECONDS = 600  # starting may include a download


class Server:
    """One `tandem serve` process, which may still be starting."""

    def __init__(self, process: subprocess.Popen[bytes], log_path: Path) -> None:
        self.process = process
        self._log_path = log_path

    @property
    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            running = self.process.poll() is None and time.monotonic() < deadline
            if match := re.search(pattern, self.log):
                return match
            if not running:
                raise AssertionError(f"the log never showed {pattern!r}:\n{self.log}")
            time.sleep(0.01)

    @property
    def url(self) -> str:
        """Waits until the server listens."""
        return self.wait_for_log(r"listening on (https?://\S+:\d+)\D")[1]

    def client(self, api_key: str = "unused") -> openai.OpenAI:
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=api_key, max_retries=0)

    def get(self, path: str, **options: Any) -> requests.Response:
        return requests.get(self.url + path, timeout=PATIENCE_SECONDS, **options)

    def post(self, path: str, body: Any, **options: Any) -> requests.Response:
        return requests.post(self.url + path, json=body, timeout=PATIENCE_SECONDS, **options)

    def metrics(self) -> dict[str, float]:
        """Each series by its name as sent, followed by its labels' values: `name:a:b`."""
        text = self.get("/metrics").text
        # The parser adds _total to a counter that lacks it.
        untyped = re.sub(r"# TYPE \S+ counter\n", "", text)
        return {
            ":".join([sample.name, *sample.labels.values()]): sample.value
            for family in text_string_to_metric_families(untyped)
            for sample in family.samples
        }

    def wait_for_metrics(self, **values: float) -> dict[str, float]:
        deadline = time.monotonic() + 60
        while True:
            metrics = self.metrics()
            seen = {name: metrics[name] for name in values}
            if seen == values:
                return metrics
            assert time.monotonic() < deadline, seen
            time.sleep(0.01)


@contextmanager
def launch(
    model: str | Path | None,
    *flags: str,
    env: Mapping[str, str] | None = None,
    **popen_options: Any,
) -> Iterator[Server]:
    """Starts a server, on a free port unless `flags` name one, and stops it on exit."""
    port = [] if "--port" in flags else ["--port", "0"]
    command = [str(TANDEM), "serve", *([str(model)] if model else []), *port, *flags]
    with tempfile.NamedTemporaryFile(prefix="tandem-", suffix=".log") as log:
        options = {"stdin": subprocess.DEVNULL, "stderr": log, "env": env, **popen_options}
        process = subprocess.Popen(command, **options)
        try:
            yield Server(process, Path(log.name))
        finally:
            process.terminate()
            try:
                process.wait(timeout=60)
            finally:
                process.kill()


@contextmanager
def serve(model: str | Path | None, *flags: str, **launch_options: Any) -> Iterator[Server]:
    """Like `launch`, but waits until the server listens, and checks that it stops cleanly."""
    with launch(model, *flags, **launch_options) as server:
        server.wait_for_log("listening on")
        yield server
        server.process.terminate()
        assert server.process.wait(timeout=60) == 0, server.log


def tandem(
    *arguments: str | Path, stdin: str = "", **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end."""
    return subprocess.run(
        [TANDEM, *arguments], input=stdin, capture_output=True, text=True, **options
    )


def refusal(model: str | Path, *flags: str, **launch_options: Any) -> str:
    """The last line of a server that must fail to start."""
    with launch(model, *flags, **launch_options) as server:
        server.wait_for_log("error|listening on")
        assert "listening on" not in server.log
        assert server.process.wait(timeout=60) > 0, server.log
        return server.log.splitlines()[-1]
