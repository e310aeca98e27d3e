"""Real weights: against transformers, and against themselves under other settings."""

import json
import os
import subprocess

import pytest
from huggingface_hub import snapshot_download
from program import REAL_MODEL, REPO, TANDEM, serve

GOLDENS = json.loads((REPO / "tests/fixtures/goldens/smollm2.json").read_text())


def test_greedy_text_at_f32_equals_transformers():
    with serve(REAL_MODEL, "--precision", "f32") as server:
        for golden in GOLDENS:
            reply = server.client().chat.completions.create(
                model=REAL_MODEL,
                messages=golden["messages"],
                temperature=0,
                max_tokens=64,
                logprobs=True,
            )
            assert reply.choices[0].message.content == golden["text"]
            assert reply.usage.prompt_tokens == golden["prompt_tokens"]
            assert reply.usage.completion_tokens == golden["completion_tokens"]
            logprobs = [entry.logprob for entry in reply.choices[0].logprobs.content]
            assert logprobs == pytest.approx(golden["logprobs"], abs=1e-3)


def test_logits_are_bit_equal_under_every_setting():
    folder = snapshot_download(REAL_MODEL, allow_patterns=["config.json", "model.safetensors"])
    result = subprocess.run(
        [TANDEM.parent / "tests/exactness/exactness_test", "--gtest_filter=*RealModel*"],
        env=os.environ | {"TANDEM_REAL_MODEL": folder},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert "[  PASSED  ] 4 tests" in result.stdout
