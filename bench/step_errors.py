"""Measures how far steps stray from their predicted times, on real text. See docs/performance.md.

Random tokens would not route to experts as text does.
"""

import argparse
import re
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import models
from quality import reference_text
from serving import BUILD, NO_DRAFTS, Server, warm_server
from table import header, row
from workloads import ask_all, load_prompts

METRIC = "tandem_step_prediction_error"
METHODS = {"prefill": "with prompt rows", "decode": "decode only"}
REPLY_TOKENS = 64
PASSAGES, PASSAGE_CHARACTERS = 6, 8000


@dataclass
class Errors:
    """A histogram of |predicted time / real time - 1|."""

    steps_up_to: dict[float, float]
    total: float

    def __sub__(self, earlier: "Errors") -> "Errors":
        steps = {edge: n - earlier.steps_up_to[edge] for edge, n in self.steps_up_to.items()}
        return Errors(steps, self.total - earlier.total)

    @property
    def steps(self) -> int:
        return int(max(self.steps_up_to.values()))

    def quantile(self, share: float) -> float:
        """The bucket's upper edge."""
        return min(edge for edge, n in self.steps_up_to.items() if n >= share * self.steps)


def read_errors(server: Server, method: str) -> Errors:
    with urllib.request.urlopen(f"{server.url}/metrics") as reply:
        text = reply.read().decode()
    buckets = re.findall(rf'{METRIC}_bucket{{method="{method}",le="(.*)"}} (\S+)', text)
    [total] = re.findall(rf'{METRIC}_sum{{method="{method}"}} (\S+)', text)
    return Errors({float(edge): float(steps) for edge, steps in buckets}, float(total))


def read_passages(server: Server) -> None:
    text = reference_text()
    for start in range(0, PASSAGES * PASSAGE_CHARACTERS, PASSAGE_CHARACTERS):
        body = {"prompt": text[start : start + PASSAGE_CHARACTERS], "max_tokens": 1, "stream": True}
        list(server.events("/v1/completions", body))


def report(server: Server, title: str, load: Callable[[], object]) -> None:
    before = {method: read_errors(server, method) for method in METHODS}
    load()
    for method, kind in METHODS.items():
        errors = read_errors(server, method) - before[method]
        if errors.steps:
            quantiles = (f"≤ {errors.quantile(share):.1%}" for share in (0.5, 0.9))
            row(title, kind, str(errors.steps), f"{errors.total / errors.steps:.1%}", *quantiles)


def run(server: Server) -> None:
    chats = [replace(each, output_tokens=REPLY_TOKENS) for each in load_prompts(server, "chat")]
    header("load", "steps", "count", "mean error", "median", "90th percentile")
    report(server, "1 stream", partial(ask_all, server, chats[:4], 0.7, 1))
    report(server, "4 streams", partial(ask_all, server, chats[:8], 0.7, 4))
    report(server, "16 streams", partial(ask_all, server, chats, 0.7, 16))
    report(server, "long prompts", partial(read_passages, server))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=models.PUBLISHED_MODELS, default=["Granite", "135M"]
    )
    arguments = parser.parse_args()
    for name in arguments.models:
        print(f"\n## {name}\n", flush=True)
        checkpoint = models.download(name)
        # The loads share prompts, which each must read anew.
        flags = [*NO_DRAFTS, "--no-prefix-cache"]
        with warm_server([BUILD / "tandem", "serve", checkpoint, *flags]) as server:
            run(server)


if __name__ == "__main__":
    main()
