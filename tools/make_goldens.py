"""Remakes the tiny checkpoints in tests/fixtures, and what transformers computes from them.

Run it with `make goldens`. The shapes are awkward on purpose: few of them fill a panel, a group or
a vector. Prompts reach past the windows, the original context and two spans of attention.
"""

import json
import random
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

REPO = Path(__file__).resolve().parent.parent
FIXTURES = REPO / "tests" / "fixtures"
VOCAB_SIZE = 331  # a few more than the tokenizer has, as in published models
PROMPT_TOKENS = 560
FULL_POSITIONS = [0, 17, 256, 559]

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_QUESTIONS = [
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Explain in three sentences why the sky is blue.",
]

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


@dataclass
class Fixture:
    family: str
    dtype: torch.dtype
    config: dict[str, Any]
    max_shard_size: str = "1GB"


FIXTURE_MODELS = [
    Fixture(
        "llama",
        torch.bfloat16,
        {
            "hidden_size": 72,
            "intermediate_size": 100,
            "num_attention_heads": 6,
            "num_key_value_heads": 2,
            "head_dim": 24,
            "attention_bias": True,
            "mlp_bias": True,
            "tie_word_embeddings": True,
            "rms_norm_eps": 1e-2,
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 5000.0,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 128,
            },
        },
    ),
    Fixture(
        "mistral",
        torch.float16,
        {
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_key_value_heads": 4,
            "head_dim": 16,
            "sliding_window": 41,
        },
    ),
    Fixture(
        "qwen2",
        torch.float32,
        {
            "hidden_size": 50,
            "intermediate_size": 70,
            "num_attention_heads": 5,
            "num_key_value_heads": 1,
            "use_sliding_window": True,
            "sliding_window": 300,
            "max_window_layers": 1,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
        },
        max_shard_size="150KB",
    ),
    Fixture(
        "qwen3",
        torch.bfloat16,
        {
            "hidden_size": 48,
            "intermediate_size": 80,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "head_dim": 80,
            "tie_word_embeddings": True,
        },
    ),
]


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def write_tokenizer(folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB_SIZE - 6,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train([str(REPO / "LICENSE")], trainer)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(
        folder / "tokenizer_config.json",
        {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"},
    )
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)


def write_checkpoint(fixture: Fixture, folder: Path) -> None:
    config = AutoConfig.for_model(
        fixture.family,
        vocab_size=VOCAB_SIZE,
        num_hidden_layers=3,
        max_position_embeddings=1024,
        bos_token_id=None,
        eos_token_id=2,
        **fixture.config,
    )
    model = AutoModelForCausalLM.from_config(config)
    # Every layer moves the hidden state by about its own size, so a wrong one shows.
    for name, parameter in model.named_parameters():
        noise = torch.randn_like(parameter)
        if "norm" in name:
            parameter.copy_(1 + 0.3 * noise)
        elif name.endswith("bias") or "embed" in name or "lm_head" in name:
            parameter.copy_(0.3 * noise)
        else:
            parameter.copy_(noise * parameter.shape[1] ** -0.5)
    shutil.rmtree(folder, ignore_errors=True)
    model.to(fixture.dtype).save_pretrained(folder, max_shard_size=fixture.max_shard_size)
    write_tokenizer(folder)


def load(model: str | Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(
        model, dtype=torch.float32, attn_implementation="eager"
    )


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, 5) for value in values.tolist()]


def round_in_groups(x: torch.Tensor, precision: str) -> torch.Tensor:
    """Plain rounding, with a scale for every 32 values of a row: the rules of Q8_0 and Q4_0."""
    if precision == "bf16":
        return x.bfloat16().float()
    groups = []
    for group in x.split(32, dim=-1):
        extreme = group.gather(-1, group.abs().argmax(-1, keepdim=True))
        lowest, highest = (-127, 127) if precision == "int8" else (-8, 7)
        scale = extreme / lowest
        groups.append((group / scale).round().clamp(lowest, highest) * scale)
    return torch.cat(groups, dim=-1)


def plain_rounding_divergence(folder: Path, tokens: list[int], precision: str) -> float:
    """Mean KL divergence from f32, with each matrix and its inputs rounded."""
    model = load(folder)
    exact = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
    wider = "bf16" if precision == "bf16" else "int8"  # for activations and the head
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            weight = round_in_groups(module.weight, wider if name == "lm_head" else precision)
            module.weight = torch.nn.Parameter(weight)
            module.register_forward_pre_hook(lambda _, inputs: round_in_groups(inputs[0], wider))
    rough = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
    return float((exact.exp() * (exact - rough)).sum(-1).mean())


def tiny_golden(folder: Path) -> dict[str, Any]:
    generator = random.Random(folder.name)
    tokens = [generator.randrange(VOCAB_SIZE) for _ in range(PROMPT_TOKENS)]
    logprobs = load(folder)(torch.tensor([tokens])).logits[0].log_softmax(-1)
    return {
        "tokens": tokens,
        "next_token_logprobs": rounded(logprobs[range(len(tokens) - 1), tokens[1:]]),
        "all_logprobs": {position: rounded(logprobs[position]) for position in FULL_POSITIONS},
        "plain_rounding_divergence": {
            precision: plain_rounding_divergence(folder, tokens, precision)
            for precision in ["bf16", "int8", "int4"]
        },
    }


def real_golden() -> list[dict[str, Any]]:
    model = load(REAL_MODEL)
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


def main() -> None:
    torch.set_grad_enabled(False)
    for fixture in FIXTURE_MODELS:
        torch.manual_seed(0)
        folder = FIXTURES / "models" / fixture.family
        write_checkpoint(fixture, folder)
        write_json(FIXTURES / "goldens" / f"{fixture.family}.json", tiny_golden(folder))
    write_json(FIXTURES / "goldens" / "smollm2.json", real_golden())


if __name__ == "__main__":
    main()
