"""`--kv-cache-type int8`."""

import json
import subprocess

import pytest
from program import TANDEM, TINY_MODELS, refusal, serve
from streams import LLAMA, request
from test_gpu import emulated
from text_support import real_checkpoint

INT8 = "--kv-cache-type=int8"


def ask(length, *flags):
    with serve(LLAMA, "--threads=1", *flags, env=emulated()) as server:
        return server.post("/v1/completions", request(length, 4)).json()


def plan(model, *flags):
    command = [TANDEM, "plan", model, "--json", *flags]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_it_is_a_second_specification_that_ranks_devices_and_the_disk_keep(tmp_path):
    folder = f"--prefix-cache-dir={tmp_path}"
    usual = ask(40, "--device=cpu", folder)
    first = ask(40, "--device=cpu", INT8, folder)
    assert first["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert first["system_fingerprint"] == usual["system_fingerprint"] + "-kvint8"
    near, exact = (reply["choices"][0]["logprobs"]["token_logprobs"] for reply in [first, usual])
    assert near != exact and near == pytest.approx(exact, abs=0.1)

    again = ask(40, "--device=cuda", INT8, folder)
    assert again["usage"]["prompt_tokens_details"]["cached_tokens"] == 32
    assert again["choices"] == first["choices"]
    assert ask(40, "--device=cpu", INT8, "--pipeline=2")["choices"] == first["choices"]


def test_plan_suggests_it_where_attention_comes_to_matter():
    model = real_checkpoint()
    assert "--kv-cache-type int8 takes 52%" in plan(model)["kv_cache_advice"]
    assert plan(model, "--max-total-tokens=500")["kv_cache_advice"] is None
    report = plan(model, INT8)
    assert (report["kv_cache_type"], report["kv_cache_advice"]) == ("int8", None)
    assert report["kv_bytes_per_token"] == 30 * 3 * 2 * (64 + 2)  # and a scale in 16 bits


def test_latents_stay_in_f16_and_the_log_says_so():
    model = TINY_MODELS / "deepseek_v3"
    assert plan(model, INT8)["kv_bytes_per_token"] == plan(model)["kv_bytes_per_token"]
    with serve(model, INT8) as server:
        assert "latents (MLA) or index keys in f16" in server.log


def test_another_type_is_refused_with_the_choices():
    assert "{f16,int8}" in refusal(LLAMA, "--kv-cache-type=q8_0")
