"""LoRA adapters and RoPE flags, through the program and real clients."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from huggingface_hub import InferenceClient
from mock_hub import REPO_ID, MockHub
from program import GOLDENS, TANDEM, TINY_ADAPTERS, TINY_MODELS, refusal, serve

LLAMA = TINY_MODELS / "llama"
A = TINY_ADAPTERS / "llama" / "all"
B = TINY_ADAPTERS / "llama" / "rslora"
BOTH = ["--lora", f"a={A}", "--lora", f"b={B}", "--served-model-name", "base"]


@pytest.fixture(scope="module")
def server():
    with serve(LLAMA, *BOTH) as server:
        yield server


def complete(server, model, prompt="Once upon a time", **options):
    options = {"max_tokens": 8, "temperature": 0, "logprobs": 1, **options}
    return server.client().completions.create(model=model, prompt=prompt, **options)


def logprobs(reply):
    return reply.choices[0].logprobs.token_logprobs


def model_ids(server):
    return [model.id for model in server.client().models.list()]


def assert_matches_golden(server, model, case):
    golden = json.loads((GOLDENS / f"{case}.json").read_text())
    reply = complete(server, model, golden["tokens"], max_tokens=0, echo=True)
    assert logprobs(reply)[1:] == pytest.approx(golden["next_token_logprobs"], abs=1e-3)


def test_adapters_are_listed(server):
    assert model_ids(server) == [str(LLAMA), "base", "a", "b"]
    assert server.client().models.retrieve("b").parent == str(LLAMA)


def test_each_adapter_equals_its_cold_run_and_reuses_only_its_own_cache(server):
    prompt = [3 + index % 300 for index in range(300)]
    replies = [complete(server, model, prompt) for model in ["base", "a", "b", "a"]]
    assert [each.usage.prompt_tokens_details.cached_tokens for each in replies] == [0, 0, 0, 288]
    assert len({tuple(logprobs(each)) for each in replies}) == 3
    with serve(LLAMA, *BOTH, "--no-prefix-cache") as cold:
        for reply in replies:
            assert logprobs(complete(cold, reply.model, prompt)) == logprobs(reply)


def test_every_way_to_name_an_adapter_gives_the_same_logprobs(server):
    expected = logprobs(complete(server, "b"))
    assert expected != logprobs(complete(server, "base"))
    by_id = complete(server, "base", extra_body={"adapter_id": "b"})
    assert (by_id.model, logprobs(by_id)) == ("b", expected)
    reply = InferenceClient(server.url).text_generation(
        "Once upon a time", adapter_id="b", max_new_tokens=8, details=True
    )
    assert [token.logprob for token in reply.details.tokens] == pytest.approx(expected, abs=1e-5)


def test_an_unknown_or_second_adapter_is_refused(server):
    with pytest.raises(openai.NotFoundError, match="'c'"):
        complete(server, "c")
    with pytest.raises(openai.BadRequestError, match="no such adapter"):
        complete(server, "base", extra_body={"adapter_id": "c"})
    with pytest.raises(openai.BadRequestError, match="must not differ"):
        complete(server, "a", extra_body={"adapter_id": "b"})


def test_a_long_adapter_shares_a_batch_with_the_base_and_has_its_own_limit():
    flags = ["--lora", f"long={TINY_ADAPTERS / 'mistral' / 'long'}", "--served-model-name", "base"]
    with serve(TINY_MODELS / "mistral", *flags, "--precision", "f32") as server:
        assert [model.max_model_len for model in server.client().models.list()] == [
            1024,
            1024,
            3000,
        ]
        with ThreadPoolExecutor(4) as clients:
            cases = [("long", "mistral_long"), ("base", "mistral")] * 2
            list(clients.map(lambda case: assert_matches_golden(server, *case), cases))
        with pytest.raises(openai.BadRequestError, match="1024 tokens"):
            complete(server, "base", [5] * 1100)
        with pytest.raises(openai.BadRequestError, match="3000 tokens"):
            complete(server, "long", [5] * 3000)
        endless = {"max_tokens": 99, "extra_body": {"ignore_eos": True}}
        assert complete(server, "long", [5] * 2990, **endless).usage.completion_tokens == 10


def test_tgis_spelling_as_a_flag_and_as_a_variable():
    with serve(LLAMA, "--lora-adapters", f"x={A},{B}", "--lora", f"y={A}") as server:
        assert sorted(model_ids(server)[1:]) == sorted(["x", str(B), "y"])
    with serve(LLAMA, env=os.environ | {"LORA_ADAPTERS": f"x={A}, y={B}"}) as server:
        assert model_ids(server)[1:] == ["x", "y"]


def test_an_adapter_from_the_hub_stays_in_the_cache(server, tmp_path):
    hub = MockHub()
    hub.publish({path.name: path.read_bytes() for path in B.iterdir()}, "v2")
    env = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": hub.url}
    try:
        for extra in [{}, {"HF_HUB_OFFLINE": "1"}]:
            with serve(LLAMA, "--lora-adapters", f"{REPO_ID}@v2", env=env | extra) as other:
                assert logprobs(complete(other, REPO_ID)) == logprobs(complete(server, "b"))
        hub.publish({"adapter_config.json": b"{}", "adapter_model.bin": b"pickle"})
        assert "no adapter_model.safetensors" in refusal(LLAMA, "--lora", f"x={REPO_ID}", env=env)
    finally:
        hub.close()


def test_bad_flags_and_adapters_stop_the_start(tmp_path):
    assert "given twice" in refusal(LLAMA, "--lora", f"a={A}", "--lora", f"a={B}")
    assert "given twice" in refusal(LLAMA, "--lora", f"a={A}", "--served-model-name", "a")
    assert "another name" in refusal(LLAMA, "--lora", f"tgi={A}")
    assert "no revision" in refusal(LLAMA, "--lora", f"a={A}@v2")
    assert "NAME=PATH" in refusal(LLAMA, "--lora", f"={A}")
    assert "cannot open the folder" in refusal(LLAMA, "--lora", f"a={tmp_path / 'lost'}")
    copy = shutil.copytree(B, tmp_path / "copy") / "adapter_model.safetensors"
    copy.write_bytes(copy.read_bytes().replace(b"base_model.", b"some_model."))
    assert "some_model.model.model.layers.0." in refusal(LLAMA, "--lora", f"a={copy.parent}")


def test_chat_talks_to_the_adapter(server):
    command = [TANDEM, "chat", LLAMA, "--lora", f"a={A}", "--temperature", "0", "--max-tokens", "8"]
    printed = subprocess.run(command, input=b"Hello", capture_output=True, check=True).stdout
    request = {
        "messages": [{"role": "user", "content": "Hello"}],
        "temperature": 0,
        "max_tokens": 8,
    }
    replies = {
        model: server.client()
        .chat.completions.create(model=model, **request)
        .choices[0]
        .message.content
        for model in ["base", "a"]
    }
    assert printed.decode().strip() == replies["a"].strip() != replies["base"].strip()


def test_rope_flags_override_the_config_and_stretch_the_context():
    golden = json.loads((GOLDENS / "rope_flags.json").read_text())
    flags = ["--rope-scaling", "yarn", "--rope-factor", "4", "--precision", "f32"]
    with serve(TINY_MODELS / golden["model"], *flags) as server:
        assert_matches_golden(server, "tgi", "rope_flags")
        assert server.get("/info").json()["max_total_tokens"] == 4096
    assert "--rope-scaling" in refusal(LLAMA, "--rope-scaling", "spiral")
    assert "needs --rope-factor" in refusal(LLAMA, "--rope-scaling", "yarn")
    with serve(LLAMA, "--rope-factor", "2") as server:
        assert "linear RoPE replaces the config's llama3" in server.log
    assert "--rope-factor" in refusal(LLAMA, "--rope-factor", "0")
