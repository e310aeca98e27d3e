"""A long prompt's first token: cold, while its cache goes to disk, and after a restart."""

import argparse
import tempfile
import time

import models
from product import Tandem
from serving import random_prompt, warm_server
from table import header, ratios, row, spread, take_turns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="1.7B")
    parser.add_argument("--tokens", type=int, default=10000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    tandem = Tandem(models.download(arguments.model), arguments.threads)
    replies: dict[int, bytes] = {}
    restarts: list[float] = []

    def first_token(seed: int, *flags: str) -> float:
        body = {"prompt": random_prompt(seed, arguments.tokens), "max_tokens": 1, "stream": True}
        # SmolLM2 has 8,192 positions.
        with warm_server(tandem.command("serve", "int8", "--rope-factor", "2", *flags)) as server:
            start = time.perf_counter()
            event, *_ = server.events("/v1/completions", body | {"temperature": 0, "logprobs": 5})
            seconds = time.perf_counter() - start
            server.process.terminate()
            server.process.wait()
        choices = event[event.index(b'"choices"') :]
        if replies.setdefault(seed, choices) != choices:
            raise RuntimeError(f"the logprobs differ: {replies[seed]!r} and {choices!r}")
        return seconds

    def with_folder(seed: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            writing = first_token(seed, "--prefix-cache-dir", folder)
            restarts.append(first_token(seed, "--prefix-cache-dir", folder))
        return writing

    cold, writing = take_turns(arguments.rounds, [first_token, with_folder])
    header("To the first token", "Seconds", "Against cold")
    row("cold", spread(cold, ""), "")
    row("while writing", spread(writing, ""), spread(ratios(writing, cold), "× as long"))
    row("after a restart", spread(restarts, ""), spread(ratios(cold, restarts), "× as soon", 1))


if __name__ == "__main__":
    main()
