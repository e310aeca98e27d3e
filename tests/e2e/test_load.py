"""Many clients, some of which leave, on a pool that is far too small for them."""

import asyncio
import json
import random
import re
from pathlib import Path

import aiohttp
from program import TINY_MODELS, serve

CLIENTS = 256
REQUESTS = 5000
KINDS = 200
WORDS = ["red", "green", "blue", "moss", "pebble", "jar", "owl"]
FLAGS = ["--max-total-tokens", "512", "--threads", "3"]


def draw_request(rng):
    text = " ".join(WORDS[: rng.randint(0, 7)] + rng.choices(WORDS, k=rng.choice([1, 4, 30])))
    length, seed, stream = rng.randint(1, 24), rng.getrandbits(32), rng.random() < 0.5
    openai = {"max_tokens": length, "seed": seed, "temperature": rng.choice([0, 1])}
    openai |= {"stream": stream, "stop": rng.choice([None, "e"]), "n": rng.choice([1, 1, 2])}
    tgi = {"max_new_tokens": length, "seed": seed, "do_sample": rng.random() < 0.5, "details": True}
    tgi |= {"top_n_tokens": rng.choice([0, 3]), "repetition_penalty": rng.choice([1, 1.3])}
    return rng.choice(
        [
            ("/v1/chat/completions", openai | {"messages": [{"role": "user", "content": text}]}),
            ("/v1/completions", openai | {"prompt": text, "logprobs": 1, "echo": not stream}),
            ("/generate", {"inputs": text, "parameters": tgi | {"decoder_input_details": True}}),
            ("/generate_stream", {"inputs": text, "parameters": tgi}),
        ]
    )


def joined_choices(chunks):
    """A stream may group its tokens differently each time."""
    joined = {}
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        text, logprobs, _ = joined.get(choice["index"], ("", [], None))
        joined[choice["index"]] = (
            text + choice.get("delta", {"content": choice.get("text")}).get("content", ""),
            logprobs + (choice.get("logprobs") or {}).get("token_logprobs", []),
            choice["finish_reason"],
        )
    return joined


async def fetch(session, path, body):
    """The reply, without its ids, times and cache counts."""
    async with session.post(path, json=body) as reply:
        text = await reply.text()
        assert reply.status == 200, text
    if reply.content_type == "application/json":
        whole = json.loads(text)
        return whole.get("choices", whole)
    events = [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: {")]
    return joined_choices(events) if path.startswith("/v1") else events


async def drop(session, path, body, events):
    """Leaves a long stream after a few events, or before the first."""
    longer = {"stream": True, "max_tokens": 400, "ignore_eos": True, "stop": None}
    if "inputs" in body:
        path, longer = "/", longer | {"parameters": {"max_new_tokens": 400}}
    async with session.post(path, json=body | longer) as reply:
        assert reply.status == 200
        for _ in range(2 * events):
            await reply.content.readline()
        reply.close()


async def run_clients(url, clients, tasks):
    waiting = iter(tasks)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(url, connector=connector) as session:

        async def client():
            for task in waiting:
                await task(session)

        await asyncio.gather(*(client() for _ in range(clients)))


def resident_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def test_every_reply_under_load_equals_its_solo_run():
    rng = random.Random(1)
    kinds = [draw_request(rng) for _ in range(KINDS)]
    solo = []

    async def run_alone(session):
        solo.append(await fetch(session, *kinds[len(solo)]))

    async def run_among_others(session):
        kind = rng.randrange(KINDS)
        assert await fetch(session, *kinds[kind]) == solo[kind], kinds[kind]

    async def leave(session):
        await drop(session, *rng.choice(kinds), rng.randint(0, 5))

    with serve(TINY_MODELS / "llama", *FLAGS, "--no-prefix-cache") as server:
        asyncio.run(run_clients(server.url, 1, [run_alone] * KINDS))

    with serve(TINY_MODELS / "llama", *FLAGS, "--kv-cache-tokens", "4096") as server:
        memory = []
        for _ in range(5):
            tasks = ([run_among_others] * 4 + [leave]) * (REQUESTS // 25)
            asyncio.run(run_clients(server.url, CLIENTS, tasks))
            metrics = server.wait_for_metrics(
                tandem_kv_cache_used_tokens=0, tgi_batch_current_size=0, tgi_queue_size=0
            )
            memory.append(resident_megabytes(server))

    dropped = metrics["tgi_request_failure:dropped"]
    print(f"{dropped=} {memory=} preemptions={metrics['tandem_preemptions_total']}")
    assert metrics["tgi_request_count"] == metrics["tgi_request_success"] + dropped == REQUESTS
    assert dropped > REQUESTS / 10
    assert metrics["tandem_preemptions_total"] > 0
    assert metrics["tandem_prefix_cache_hit_tokens_total"] > 0
    assert memory[-1] < 1.2 * memory[1]
