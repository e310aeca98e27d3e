"""Greedy replies of a small published model."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from goldens.files import rounded

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_QUESTIONS = [
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Explain in three sentences why the sky is blue.",
]


def real_golden() -> list[dict[str, Any]]:
    model = AutoModelForCausalLM.from_pretrained(
        REAL_MODEL, dtype=torch.float32, attn_implementation="eager"
    )
    tokenizer = AutoTokenizer.from_pretrained(REAL_MODEL)
    chats = []
    for question in REAL_QUESTIONS:
        messages = [{"role": "user", "content": question}]
        inputs = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        length = inputs["input_ids"].shape[1]
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=64)
        reply = tokens[0, length:]
        logprobs = model(tokens).logits[0, length - 1 : -1].log_softmax(-1)
        chats.append(
            {
                "messages": messages,
                "prompt_tokens": length,
                "completion_tokens": len(reply),
                "text": tokenizer.decode(reply, skip_special_tokens=True),
                "logprobs": rounded(logprobs[range(len(reply)), reply]),
            }
        )
    return chats
