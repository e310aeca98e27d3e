"""The model's own replies. They are kept in a file, so that none is generated twice."""

import json
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass
from pathlib import Path

from medusa.server import Server, serve

STREAMS = 48
LOOP_TOKENS = 16


@dataclass
class Reply:
    model: str
    prompt: str
    prompt_ids: list[int]
    ids: list[int]


def before_loop(ids: list[int]) -> list[int]:
    seen = set()
    for start in range(len(ids) - LOOP_TOKENS + 1):
        run = tuple(ids[start : start + LOOP_TOKENS])
        if run in seen:
            return ids[:start]
        seen.add(run)
    return ids


def token_count(replies: list[Reply]) -> int:
    return sum(len(reply.ids) for reply in replies)


@dataclass
class Generator:
    tandem: Path
    model: str
    reply_tokens: int

    def reply(self, server: Server, prompt: str) -> Reply:
        prompt_ids = server.prompt_ids(prompt)
        ids = server.reply_ids(prompt_ids, self.reply_tokens)
        return Reply(self.model, prompt, prompt_ids, before_loop(ids))

    def generate(self, prompts: deque[str], tokens: int) -> Iterator[Reply]:
        # The server ends first, so that an interruption does not wait for open requests.
        with ThreadPoolExecutor(STREAMS) as clients, serve(self.tandem, self.model) as server:
            running: set[Future[Reply]] = set()
            while running or (prompts and tokens > 0):
                while prompts and len(running) < STREAMS and tokens > 0:
                    running.add(clients.submit(self.reply, server, prompts.popleft()))
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for future in finished:
                    tokens -= len(future.result().ids)
                    yield future.result()

    def replies(self, prompts: list[str], tokens: int, path: Path) -> list[Reply]:
        """In the order of `prompts`, up to the one that reaches `tokens`."""
        lines = path.read_text().splitlines() if path.exists() else []
        saved = (Reply(**json.loads(line)) for line in lines)
        known = {reply.prompt: reply for reply in saved if reply.model == self.model}
        count = token_count([known[prompt] for prompt in prompts if prompt in known])
        unanswered = deque(prompt for prompt in prompts if prompt not in known)
        if unanswered and count < tokens:
            with path.open("a") as file:
                for reply in self.generate(unanswered, tokens - count):
                    print(json.dumps(asdict(reply)), file=file, flush=True)
                    known[reply.prompt] = reply
                    count += len(reply.ids)
                    if len(known) % 100 == 0:
                        print(f"generated {count} of {tokens} tokens", flush=True)
        return first_tokens([known[prompt] for prompt in prompts if prompt in known], tokens)


def first_tokens(replies: list[Reply], tokens: int) -> list[Reply]:
    for index, reply in enumerate(replies):
        tokens -= len(reply.ids)
        if tokens <= 0:
            return replies[: index + 1]
    return replies
