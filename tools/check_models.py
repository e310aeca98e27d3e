"""Compares Tandem at f32 with transformers on published weights. It is too large for CI."""

import argparse
import json
import subprocess
import sys
import urllib.request
import zlib
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from local_server import TANDEM, serve

MODELS = ["ibm-granite/granite-3.1-1b-a400m-instruct", "HuggingFaceTB/SmolLM3-3B"]
TOLERANCE = 1e-3  # of a logprob, as for the tiny goldens
REFERENCE_SCRIPT = Path(__file__).with_name("make_references.py")


def reference_cases(model: str, folder: Path) -> dict[str, Any]:
    """Made in another process, which has given its memory back before Tandem starts."""
    revision = Path(snapshot_download(model, allow_patterns="config.json")).name
    recipe = zlib.crc32(REFERENCE_SCRIPT.read_bytes())
    path = folder / model / f"{revision}-{recipe:08x}.json"
    if not path.exists():
        subprocess.run([sys.executable, REFERENCE_SCRIPT, model, path], check=True)
    return dict(json.loads(path.read_text()))


def continue_greedily(url: str, prompt: str, count: int) -> tuple[list[int], list[float]]:
    """The prompt's tokens and `count` more, and the logprob of every token but the first."""
    body = {
        "prompt": prompt,
        "max_tokens": count,
        "temperature": 0,
        "ignore_eos": True,
        "echo": True,
        "logprobs": 0,
        "return_tokens_as_token_ids": True,
    }
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        scored = json.load(reply)["choices"][0]["logprobs"]
    tokens = [int(token.removeprefix("token_id:")) for token in scored["tokens"]]
    return tokens, scored["token_logprobs"][1:]


def compare(url: str, case: dict[str, Any]) -> tuple[bool, str]:
    """Whether Tandem agrees, and a description."""
    expected, prompt_tokens = case["tokens"], case["prompt_tokens"]
    greedy_tokens = len(expected) - prompt_tokens
    tokens, logprobs = continue_greedily(url, case["prompt"], greedy_tokens)
    if tokens[:prompt_tokens] != expected[:prompt_tokens]:
        return False, "the prompt's tokens differ"
    if tokens != expected:
        return False, f"greedy tokens {tokens[prompt_tokens:]}, not {expected[prompt_tokens:]}"
    errors = [abs(ours - theirs) for ours, theirs in zip(logprobs, case["logprobs"], strict=True)]
    return all(error <= TOLERANCE for error in errors), (
        f"{prompt_tokens} prompt and {greedy_tokens} greedy tokens are equal; logprobs differ by "
        f"{sum(errors) / len(errors):.1e} on average and {max(errors):.1e} at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps the references")
    parser.add_argument("--models", nargs="+", default=MODELS, help="hub ids")
    parser.add_argument("--tandem", type=Path, default=TANDEM)
    arguments = parser.parse_args()
    failures = 0
    for model in arguments.models:
        cases = reference_cases(model, arguments.work)
        with serve(arguments.tandem, model, "--precision", "f32") as url:
            for name, case in cases.items():
                passed, description = compare(url, case)
                print(f"{'ok' if passed else 'FAILED'}: {model}, {name}: {description}", flush=True)
                failures += not passed
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
