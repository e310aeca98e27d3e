"""Every family through the program, and the prefix cache of each kind of model."""

import json

import pytest
from program import GOLDENS, TINY_MODELS, serve

# Opens each reply with a thinking block, and leaves that out of earlier turns.
THINKING_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content.split('</think>')[-1] }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>\n"
)


@pytest.mark.parametrize("family", sorted(path.name for path in TINY_MODELS.iterdir()))
def test_served_logprobs_equal_transformers(family):
    golden = json.loads((GOLDENS / f"{family}.json").read_text())
    with serve(TINY_MODELS / family, "--precision", "f32") as server:
        reply = server.client().completions.create(
            model="tgi", prompt=golden["tokens"], max_tokens=0, echo=True, logprobs=0
        )
        assert "warning" not in server.log
    actual = reply.choices[0].logprobs.token_logprobs[1:]
    assert actual == pytest.approx(golden["next_token_logprobs"], abs=1e-3)


# Recurrent states, mixed windows, shared caches, an index, or all of those in a loop.
@pytest.mark.parametrize(
    "family",
    [
        "qwen3_5",
        "granitemoehybrid",
        "gemma3",
        "gemma4",
        "gpt_oss",
        "deepseek_v32",
        "qwen4_exp",
        "inkling2_loop",
    ],
)
def test_later_turns_resume_near_the_last_replys_start(family, tmp_path):
    template = tmp_path / "thinking.jinja"
    template.write_text(THINKING_TEMPLATE)
    model, flags = TINY_MODELS / family, ["--chat-template", str(template)]
    with serve(model, *flags) as warm, serve(model, *flags, "--no-prefix-cache") as cold:
        messages, last_prompt = [], 0
        for turn in range(3):
            messages.append({"role": "user", "content": f"Question {turn}: " + "and so on " * 20})
            request = {"messages": messages, "max_tokens": 40, "seed": turn, "logprobs": True}
            reply, expected = (
                server.client().chat.completions.create(model="tgi", **request)
                for server in (warm, cold)
            )
            assert reply.choices == expected.choices
            assert (
                last_prompt - 32 <= reply.usage.prompt_tokens_details.cached_tokens <= last_prompt
            )
            last_prompt = reply.usage.prompt_tokens
            content = f"<think>\n{reply.choices[0].message.content}</think>The answer is {turn}."
            messages.append({"role": "assistant", "content": content})
