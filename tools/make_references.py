"""Saves what transformers computes at f32 on a published model, for check_models.py."""

import argparse
import json
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

QUESTIONS = {
    "prose": "Explain in five sentences why the sky is blue.",
    "code": "Write a Python function that merges two sorted lists, with a docstring.",
    "French": "Décris en français, en cinq phrases, le cycle de l'eau.",
}
PASSAGE_CHARACTERS = 3000  # past two spans of attention
GREEDY_TOKENS = 32


def prompts_for(tokenizer: Any) -> dict[str, str]:
    """Chats are kept as text, since templates print today's date."""
    chats = {
        name: tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            enable_thinking=name == "prose",
            tokenize=False,
        )
        for name, question in QUESTIONS.items()
    }
    return chats | {"passage": topics["execmodel"][:PASSAGE_CHARACTERS]}


def continue_greedily(model: Any, prompt: list[int]) -> dict[str, Any]:
    """The prompt with its continuation, and the logprob of every token but the first."""
    tokens, logprobs, cache = list(prompt), [], None
    unread = prompt
    for _ in range(GREEDY_TOKENS):
        output = model(torch.tensor([unread]), cache=cache, use_cache=True)
        cache, rows = output.cache, output.logits[0].log_softmax(-1)
        tokens.append(int(rows[-1].argmax()))
        logprobs += rows[range(len(unread)), tokens[-len(unread) :]].tolist()
        unread = tokens[-1:]
    return {"prompt_tokens": len(prompt), "tokens": tokens, "logprobs": logprobs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub id")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(
        arguments.model,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
    )
    cases = {
        name: {"prompt": prompt, **continue_greedily(model, tokenizer(prompt).input_ids)}
        for name, prompt in prompts_for(tokenizer).items()
    }
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    partial = arguments.output.with_suffix(".partial")
    partial.write_text(json.dumps(cases))
    partial.replace(arguments.output)


if __name__ == "__main__":
    main()
