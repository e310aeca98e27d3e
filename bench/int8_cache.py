"""What the int8 KV cache costs in quality: KL divergence, and retrieval from a long prompt."""

import argparse
import json
import random
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

import models
import numpy as np
from numpy.typing import NDArray
from product import Tandem
from quality import reference_text
from serving import BUILD, Server, warm_server
from table import header, row

CITIES = ["Lisbon", "Oslo", "Cairo", "Lima", "Hanoi", "Quito", "Dublin", "Nairobi", "Vienna"]
CITIES += ["Manila", "Havana", "Warsaw", "Tunis", "Ottawa", "Seoul", "Athens", "Bogota", "Riga"]
CITIES += ["Dakar", "Perth"]


def post(server: Server, route: str, body: dict[str, object]) -> Any:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(server.url + route, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def logprobs(folder: Path, tokens: list[int], *options: str) -> NDArray[np.float32]:
    """Of the second half."""
    first = len(tokens) // 2
    command = [f"{BUILD}/bench/dump_logits", str(folder), *options, str(len(tokens)), str(first)]
    given = np.array(tokens, np.int32).tobytes()
    output = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout
    logits = np.frombuffer(output, np.float32).reshape(len(tokens) - first, -1)
    logits = logits - logits.max(-1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(-1, keepdims=True)))


def divergences(folder: Path, tokens: list[int]) -> list[float]:
    """From bf16 weights with the f16 cache: of the int8 cache, of int8 weights, and of both."""
    exact = logprobs(folder, tokens, "bf16")
    return [
        float((np.exp(exact) * (exact - logprobs(folder, tokens, *options))).sum(-1).mean())
        for options in [["bf16", "--int8-cache"], ["int8"], ["int8", "--int8-cache"]]
    ]


def retrieve(server: Server, text: str) -> int:
    """Hides a number for each city at even depths, and counts those that come back."""
    draw = random.Random(1)
    codes = {city: str(draw.randrange(10000, 100000)) for city in CITIES}
    paragraphs = text.split("\n\n")
    for index, (city, code) in enumerate(codes.items()):
        place = len(paragraphs) * (2 * index + 1) // (2 * len(codes))
        paragraphs[place] += f"\n\nThe secret number of {city} is {code}."
    found = 0
    for city, code in codes.items():
        prompt = "\n\n".join([*paragraphs, f"To repeat: The secret number of {city} is"])
        body = {"prompt": prompt, "max_tokens": 7, "temperature": 0}
        found += code in post(server, "/v1/completions", body)["choices"][0]["text"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["135M", "1.7B", "Granite", "SmolLM3"])
    parser.add_argument("--tokens", type=int, default=1024, help="for the divergence")
    parser.add_argument("--prompt-tokens", type=int, default=7000, help="0 skips the retrieval")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    header("Model", "int8 cache", "int8 weights", "Both", "Retrieved: f16", "Retrieved: int8")
    for name in arguments.models:
        tandem = Tandem(models.download(name), arguments.threads)
        found = []
        for cache in ["f16", "int8"]:
            with warm_server(tandem.command("serve", "int8", "--kv-cache-type", cache)) as server:
                text = reference_text()[:100_000]
                pieces = post(server, "/tokenize", {"inputs": text})
                text = text[: pieces[arguments.prompt_tokens]["start"]]
                found.append(f"{retrieve(server, text)} of {len(CITIES)}" if text else "")
        tokens = [piece["id"] for piece in pieces[: arguments.tokens]]
        row(name, *(f"{each:.5f}" for each in divergences(models.download(name), tokens)), *found)


if __name__ == "__main__":
    main()
