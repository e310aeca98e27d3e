"""The speculation benchmark's prompts, and the timing of replies to them."""

import json
import time
import tomllib
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from serving import Server

PROMPTS = Path(__file__).with_name("speculation_prompts.toml")
OUTPUT_TOKENS = {"edit": 192, "quote": 192, "chat": 128}
LOOP_CHARACTERS = 40
LOOP_SHARE = 0.15


@dataclass
class Prompt:
    text: str
    ids: list[int]
    output_tokens: int
    seed: int


@dataclass
class Reply:
    prompt: Prompt
    text: str
    tokens: int
    accepted: int
    rejected: int
    start: float
    first_token: float
    end: float

    def passages(self) -> list[str]:
        starts = range(len(self.text) - LOOP_CHARACTERS + 1)
        return [self.text[start : start + LOOP_CHARACTERS] for start in starts]

    def loops(self) -> bool:
        """Whether much of it repeats its own earlier text, beyond what the prompt repeats."""
        counts = Counter(self.passages())
        repeats = sum(
            max(0, count - max(1, self.prompt.text.count(passage)))
            for passage, count in counts.items()
        )
        return repeats > LOOP_SHARE * counts.total()

    def copied_share(self) -> float:
        passages = self.passages()
        return sum(passage in self.prompt.text for passage in passages) / max(1, len(passages))


def prompt_texts(workload: str) -> list[str]:
    entry = tomllib.loads(PROMPTS.read_text())[workload]
    if isinstance(entry, list):
        return entry
    requests, sources = entry["requests"], entry["sources"]
    # Neighbours differ in both parts, so that any few in a row are a fair sample.
    return [
        requests[(index + shift) % len(requests)].format(source=source)
        for shift in range(len(requests))
        for index, source in enumerate(sources)
    ]


def load_prompts(tandem: Server, workload: str) -> list[Prompt]:
    """As token ids, so that every server reads the same ones."""
    prompts = []
    for seed, text in enumerate(prompt_texts(workload)):
        body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{tandem.url}/chat_tokenize", body, headers)
        with urllib.request.urlopen(request) as reply:
            ids = [token["id"] for token in json.load(reply)["tokenize_response"]]
        prompts.append(Prompt(text, ids, OUTPUT_TOKENS[workload], seed))
    return prompts


def ask(server: Server, prompt: Prompt, temperature: float) -> Reply:
    body = {
        "prompt": prompt.ids,
        "max_tokens": prompt.output_tokens,
        "temperature": temperature,
        "seed": prompt.seed,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    start = time.perf_counter()
    arrivals = [(time.perf_counter(), event) for event in server.events("/v1/completions", body)]
    events = [json.loads(event) for _, event in arrivals]
    usage = events[-1].get("usage") or {}
    if usage.get("prompt_tokens") != len(prompt.ids):
        raise RuntimeError(f"{server.process.args!r} did other work than was asked: {events[-1]}")
    drafts = usage.get("completion_tokens_details", {})
    return Reply(
        prompt,
        text="".join(choice["text"] for event in events for choice in event["choices"]),
        tokens=usage["completion_tokens"],
        accepted=drafts.get("accepted_prediction_tokens", 0),
        rejected=drafts.get("rejected_prediction_tokens", 0),
        start=start,
        first_token=arrivals[0][0],
        end=arrivals[-1][0],
    )


def ask_all(server: Server, prompts: list[Prompt], temperature: float, streams: int) -> list[Reply]:
    with ThreadPoolExecutor(streams) as clients:
        return list(clients.map(lambda prompt: ask(server, prompt, temperature), prompts))


def decode_rate(replies: list[Reply]) -> float:
    seconds = sum(reply.end - reply.first_token for reply in replies)
    return sum(reply.tokens - 1 for reply in replies) / seconds


def throughput(replies: list[Reply]) -> float:
    seconds = max(reply.end for reply in replies) - min(reply.start for reply in replies)
    return sum(reply.tokens for reply in replies) / seconds
