"""Measures what a JSON schema costs decoding. See docs/performance.md."""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import models
from serving import BUILD, Server, warm_server
from table import header, interleave, row

OUTPUT_TOKENS = 96
STREAMS = [1, 8]
SPECULATION = ["off", "auto"]
CITIES = ["Paris", "Lima", "Cairo", "Tokyo", "Oslo", "Delhi", "Rome", "Quito"]

Schema = dict[str, object]


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def sights(key: str = "sights") -> Schema:
    """No reply under it ends within OUTPUT_TOKENS."""
    sight = record(
        name={"type": "string"},
        kind={"enum": ["museum", "park", "building"]},
        year={"type": "integer", "minimum": 0, "maximum": 2100},
        free={"type": "boolean"},
        description={"type": "string"},
    )
    return record(**{key: {"type": "array", "items": sight, "minItems": 8}})


def complete(server: Server, city: str, seed: int, schema: Schema | None, tokens: int) -> None:
    body: dict[str, object] = {
        "messages": [{"role": "user", "content": f"List eight sights of {city} in JSON."}],
        "max_tokens": tokens,
        # Greedy replies would repeat those of earlier pairs, which would flatter drafts.
        "temperature": 0.7,
        "seed": seed,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    else:
        body["ignore_eos"] = True
    *_, last = server.events("/v1/chat/completions", body)
    if json.loads(last).get("usage", {}).get("completion_tokens") != tokens:
        raise RuntimeError(f"the server did other work than was asked: {last!r}")


def rate(server: Server, streams: int, pair: int, schema: Schema | None) -> float:
    def run(index: int) -> None:
        complete(server, CITIES[index], pair * len(CITIES) + index, schema, OUTPUT_TOKENS)

    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as clients:
        list(clients.map(run, range(streams)))
    return streams * OUTPUT_TOKENS / (time.perf_counter() - start)


def compare(server: Server, streams: int, speculation: str, pairs: int) -> None:
    interleave(
        f"{streams} at once, `--speculate {speculation}`, tokens/s",
        pairs,
        lambda pair: rate(server, streams, pair, sights()),
        lambda pair: rate(server, streams, pair, None),
    )


def first_token_ms(server: Server, schema: Schema) -> float:
    start = time.perf_counter()
    complete(server, CITIES[0], 0, schema, 1)
    return 1000 * (time.perf_counter() - start)


def time_compilation(server: Server, pairs: int) -> None:
    schemas = [sights(f"sights_{pair}") for pair in range(pairs)]
    new, known = (median(first_token_ms(server, each) for each in schemas) for _ in range(2))
    print()
    header("first token", "new schema", "known schema", "compilation")
    row("ms", f"{new:.0f}", f"{known:.0f}", f"{new - known:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--pairs", type=int, default=5)
    arguments = parser.parse_args()
    print(f"\n## 135M, {arguments.threads} threads\n", flush=True)
    settings = ["--precision", "int8", "--threads", str(arguments.threads)]
    command: list[str | Path] = [BUILD / "tandem", "serve", models.smollm2(), *settings]
    header("work, int8", "with a schema", "plain", "ratio")
    for speculation in SPECULATION:
        with warm_server([*command, "--speculate", speculation]) as server:
            # The grammar and the prompts are cached for both sides.
            for city in CITIES:
                complete(server, city, 0, sights(), 4)
            for streams in STREAMS:
                compare(server, streams, speculation, arguments.pairs)
            if speculation == SPECULATION[-1]:
                time_compilation(server, arguments.pairs)


if __name__ == "__main__":
    main()
