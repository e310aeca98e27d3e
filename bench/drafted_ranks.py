"""Runs trained drafters where features meet: under context parallelism, and beside a long-context
adapter. `make bench-speculation` trains them. See docs/performance.md."""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import models
from files import read_json
from random_checkpoints import write_adapter
from serving import BUILD, NO_DRAFTS, Server, random_prompt, warm_server
from table import header, interleave, row
from workloads import Prompt, ask, load_prompts

PROMPT_TOKENS = 4096
BEYOND_THE_CONTEXT = 8300
OUTPUT_TOKENS = 48
Outcome = tuple[str, int, int]  # a reply's text, and how many drafted tokens were right and wrong


def serve(checkpoint: Path, *flags: str) -> list[str | Path]:
    return [BUILD / "tandem", "serve", checkpoint, "--no-prefix-cache", *flags]


def outcomes(server: Server) -> list[Outcome]:
    prompts = [
        Prompt(each.text, each.ids, OUTPUT_TOKENS, each.seed)
        for each in load_prompts(server, "chat")[:2]
    ]
    prompts += [
        Prompt("", each.ids, OUTPUT_TOKENS, 0) for each in load_prompts(server, "quote")[:1]
    ]
    replies = [ask(server, prompt, temperature) for prompt in prompts for temperature in (0, 0.7)]
    return [(reply.text, reply.accepted, reply.rejected) for reply in replies]


def prefill_rate(server: Server, pair: int) -> float:
    start = time.perf_counter()
    server.complete(random_prompt(pair, PROMPT_TOKENS), 1)
    return PROMPT_TOKENS / (time.perf_counter() - start)


def mtp_in_context_parallel(checkpoint: Path, drafter: Path, pairs: int) -> None:
    command = serve(checkpoint, "--threads=1", f"--drafter={drafter}", "--speculate=3")
    with ExitStack() as stack:
        single = stack.enter_context(warm_server(command))
        expected = outcomes(single)
        header("MTP, a thread for each rank", "ranks", "one process", "ratio")
        for ranks in (3, 2):
            with warm_server([*command, f"--context-parallel={ranks}"]) as group:
                if outcomes(group) != expected:
                    raise RuntimeError(f"{ranks} ranks gave other tokens or drafts")
                row(f"{ranks} ranks", "the same tokens and drafts", "", "")
                if ranks == 2:
                    title = f"prefill of {PROMPT_TOKENS:,} tokens, 2 ranks"
                    interleave(
                        title, pairs, partial(prefill_rate, group), partial(prefill_rate, single)
                    )


def eagle_beside_an_adapter(checkpoint: Path, drafter: Path, adapter: Path) -> None:
    """The adapter has random weights, and twice the model's context."""
    adapter.mkdir(exist_ok=True)
    write_adapter(read_json(checkpoint / "config.json"), 8, 0, adapter)
    config = read_json(adapter / "adapter_config.json")
    stretched = {"context_length": 16384}
    (adapter / "adapter_config.json").write_text(json.dumps(config | stretched))

    def reply(server: Server, model: str, prompt: list[int]) -> Outcome:
        body = {
            "model": model,
            "prompt": prompt,
            "max_tokens": OUTPUT_TOKENS,
            "temperature": 0,
            "ignore_eos": True,
        }
        options = {"stream": True, "stream_options": {"include_usage": True}}
        events = [json.loads(each) for each in server.events("/v1/completions", body | options)]
        drafts = events[-1]["usage"]["completion_tokens_details"]
        text = "".join(choice["text"] for event in events for choice in event["choices"])
        return text, drafts["accepted_prediction_tokens"], drafts["rejected_prediction_tokens"]

    found = []
    for flags in (NO_DRAFTS, [f"--drafter={drafter}", "--speculate=3"]):
        with (
            warm_server(serve(checkpoint, f"--lora=long={adapter}", *flags)) as server,
            ThreadPoolExecutor() as clients,
        ):
            short = load_prompts(server, "chat")[0].ids
            long = (short * BEYOND_THE_CONTEXT)[-BEYOND_THE_CONTEXT:]
            found.append(
                list(
                    clients.map(
                        partial(reply, server), ["long", "long", "tgi"], [long, short, short]
                    )
                )
            )
    print()
    header("EAGLE-3, all at once", "text", "drafts accepted")
    titles = [f"adapter, {BEYOND_THE_CONTEXT:,} tokens in", "adapter", "base model"]
    for title, (plain, _, _), (text, right, wrong) in zip(titles, *found, strict=True):
        if text != plain:
            raise RuntimeError(f"{title}: drafts changed {plain!r} to {text!r}")
        row(title, "the same", f"{right} of {right + wrong}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="holds the drafters")
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    work = arguments.work / "135M"
    mtp_in_context_parallel(models.smollm2(), work / "mtp", arguments.pairs)
    eagle_beside_an_adapter(models.smollm2(), work / "eagle3", work / "long-adapter")


if __name__ == "__main__":
    main()
