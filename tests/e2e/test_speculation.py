"""Speculation, through the program and real clients. The reference is `--speculate off`."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from mock_hub import REPO_ID, MockHub
from program import REAL_MODEL, REPO, TANDEM, TINY_MODELS, refusal, serve

DRAFTING = REPO / "tests" / "fixtures" / "drafting"
LLAMA = DRAFTING / "llama"
PROMPT = "AQFKB"  # the trained models go on from any letters, by a fixed rule


@pytest.fixture(scope="module")
def plain():
    with serve(LLAMA, "--speculate", "off") as server:
        yield server


@pytest.fixture(scope="module")
def eager():
    with serve(LLAMA, "--drafter", str(DRAFTING / "eagle1"), "--speculate", "7") as server:
        yield server


def complete(server, prompt=PROMPT, **options):
    options = {"max_tokens": 40, "temperature": 0, **options}
    return server.client().completions.create(model="tgi", prompt=prompt, **options)


def accepted(reply):
    return reply.usage.completion_tokens_details.accepted_prediction_tokens


def assert_alike(reply, expected):
    assert reply.choices == expected.choices
    assert reply.usage.completion_tokens == expected.usage.completion_tokens
    assert accepted(expected) == 0


def test_a_stop_inside_an_accepted_draft_ends_as_the_plain_run_does(plain, eager):
    text = complete(plain).choices[0].text
    for end in range(4, 14):
        stop_token = {"extra_body": {"stop_token_ids": [35 + ord(text[end]) - ord("A")]}}
        for options in [{"stop": text[end - 2 : end]}, stop_token, {"max_tokens": end}]:
            reply = complete(eager, **options)
            assert_alike(reply, complete(plain, **options))
            assert accepted(reply) < reply.usage.completion_tokens
    assert accepted(complete(eager)) > 25


def test_batch_mates_keep_their_own_logprobs_and_ends(plain, eager):
    requests = [
        {"logprobs": 4, "max_tokens": 200},
        {"max_tokens": 203},
        {"max_tokens": 11},
        {"temperature": 1.5, "seed": 3, "frequency_penalty": 0.3, "logprobs": 2, "n": 2},
    ]
    with ThreadPoolExecutor(len(requests)) as clients:
        replies = list(clients.map(lambda options: complete(eager, **options), requests))
    for reply, options in zip(replies, requests, strict=True):
        assert_alike(reply, complete(plain, **options))
    assert [len(top) for top in replies[0].choices[0].logprobs.top_logprobs] == [4] * 200


def test_streams_send_an_event_for_each_token(plain, eager):
    texts = [chunk.choices[0].text for chunk in complete(eager, stream=True)]
    assert [text for text in texts if text] == list(complete(plain).choices[0].text)

    def events(server):
        body = {"inputs": PROMPT, "parameters": {"max_new_tokens": 30, "top_n_tokens": 4}}
        return [line for line in server.post("/generate_stream", body).text.splitlines() if line]

    assert events(eager) == events(plain)
    assert len(events(eager)) == 30


def test_usage_and_metrics_agree(eager):
    before = eager.wait_for_metrics(tgi_batch_current_size=0)
    details = complete(eager, temperature=2, seed=1).usage.completion_tokens_details
    after = eager.wait_for_metrics(tgi_batch_current_size=0)

    def grown(name):
        return sum(after[key] - before[key] for key in after if key.startswith(name))

    assert grown("tandem_draft_accepted_total:eagle") > 0
    assert grown("tandem_draft_accepted_total") == details.accepted_prediction_tokens
    assert (
        grown("tandem_draft_tokens_total") - details.accepted_prediction_tokens
        == details.rejected_prediction_tokens
        > 0
    )
    assert grown("tgi_request_skipped_tokens_sum") == details.accepted_prediction_tokens


@pytest.mark.parametrize("family", ["deepseek_v3", "qwen3_5"])
def test_mtp_is_found_without_a_flag(family):
    with serve(DRAFTING / family) as server:
        assert "auto, with ngram and mtp drafts" in server.log
    with serve(DRAFTING / family, env=os.environ | {"SPECULATE": "2"}) as server:
        assert accepted(complete(server)) > 20


def test_a_checkpoint_that_has_lost_its_mtp_layer_still_serves(tmp_path):
    folder = shutil.copytree(DRAFTING / "qwen3_5", tmp_path / "model")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes().replace(b'"mtp.fc.', b'"mtp.xx.'))
    with serve(folder) as server:
        assert "auto, with ngram drafts" in server.log


def test_medusa_heads_as_the_model_serve_their_base(plain, tmp_path):
    heads = shutil.copytree(DRAFTING / "medusa_v1", tmp_path / "heads")
    config = json.loads((heads / "config.json").read_text())
    (heads / "config.json").write_text(json.dumps(config | {"base_model_name_or_path": str(LLAMA)}))
    with serve(heads, "--speculate", "3") as server:
        reply = complete(server)
        assert_alike(reply, complete(plain))
        assert accepted(reply) > 20
    plan = subprocess.run([TANDEM, "plan", heads, "--json"], capture_output=True, check=True)
    assert json.loads(plan.stdout)["speculation"] == "auto, with ngram and medusa drafts"


def test_drafters_from_the_hub(tmp_path):
    def files(name):
        return {path.name: path.read_bytes() for path in (DRAFTING / name).iterdir()}

    hub = MockHub()
    env = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": hub.url}
    try:
        hub.publish({"config.json": b"{}", "pytorch_model.bin": b"pickle"})
        assert "save_file" in refusal(LLAMA, "--drafter", REPO_ID, env=env)
        for name, kind in [
            ("eagle3", "eagle3"),
            ("medusa_v2", "medusa"),
            ("dflash", "dflash"),
            ("qwen3_5", "model"),
        ]:
            hub.publish(files(name))
            for extra in [{}, {"HF_HUB_OFFLINE": "1"}]:
                with serve(LLAMA, "--drafter", REPO_ID, env=env | extra) as server:
                    assert f"ngram and {kind} drafts" in server.log
        config = {"medusa_num_heads": 3, "base_model_name_or_path": str(LLAMA)}
        hub.publish(files("medusa_v2") | {"config.json": json.dumps(config).encode()})
        assert "which is no hub id" in refusal(REPO_ID, env=env)
    finally:
        hub.close()


def test_a_small_model_drafts_at_a_precision_of_its_own(plain):
    flags = ["--drafter", str(DRAFTING / "deepseek_v3"), "--speculate", "4"]
    for more in (["--drafter-precision=bf16"], ["--pipeline=2"], ["--context-parallel=2"]):
        with serve(LLAMA, *flags, *more) as server:
            for options in ({}, {"temperature": 0.8, "seed": 5, "logprobs": 1}):
                reply = complete(server, **options)
                assert_alike(reply, complete(plain, **options))
                assert accepted(reply) > 20
    eagle = ["--drafter", str(DRAFTING / "eagle1"), "--drafter-precision=int4"]
    assert "is for a whole model" in refusal(LLAMA, *eagle)


def test_a_model_with_another_tokenizer_is_refused(tmp_path):
    folder = shutil.copytree(LLAMA, tmp_path / "other")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer, indent=3))
    with serve(LLAMA, "--drafter", str(folder)) as server:
        assert "ngram and model drafts" in server.log
    vocab = tokenizer["model"]["vocab"]
    vocab["A"], vocab["B"] = vocab["B"], vocab["A"]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert "token 35 is 'B' there, and 'A' in the model" in refusal(LLAMA, "--drafter", str(folder))


def test_an_earlier_reply_is_drafted_from_only_under_the_same_salt(real_server):
    def from_history(salt):
        name = "tandem_draft_accepted_total:history"
        before = real_server.wait_for_metrics(tgi_batch_current_size=0)[name]
        complete(real_server, "How a kite flies:", extra_body={"cache_salt": salt})
        return real_server.wait_for_metrics(tgi_batch_current_size=0)[name] - before

    assert from_history("kites") == 0
    assert from_history("kites") > 20
    assert from_history("strangers") == 0


def test_a_prediction_is_drafted_from_and_changes_nothing(real_server):
    def ask(salt, **options):
        messages = [{"role": "user", "content": "Name some rivers."}]
        return real_server.client().chat.completions.create(
            model=REAL_MODEL,
            messages=messages,
            temperature=0,
            max_tokens=40,
            extra_body={"cache_salt": salt},
            **options,
        )

    first = ask("none")
    text = first.choices[0].message.content
    parts = [{"type": "text", "text": each} for each in (text[:9], text[9:])]
    for salt, content in [("string", text), ("parts", parts)]:
        reply = ask(salt, prediction={"type": "content", "content": content})
        assert reply.choices == first.choices
        assert accepted(reply) > 0.7 * reply.usage.completion_tokens > accepted(first)
    assert (
        ask("wrong", prediction={"type": "content", "content": "<|im_end|>?"}).choices
        == first.choices
    )
    for bad in ({"type": "file", "content": "a"}, {"type": "content"}, "text"):
        refused = real_server.post("/v1/completions", {"prompt": "a", "prediction": bad})
        assert refused.status_code == 400 and "prediction" in refused.text


def test_bad_flags_stop_the_start():
    for value in ["some", "-1", "33", "1.5"]:
        assert "auto, off, or a number" in refusal(LLAMA, f"--speculate={value}")
    assert "the model's is 72" in refusal(
        TINY_MODELS / "llama", "--drafter", str(DRAFTING / "eagle3")
    )


def test_a_real_model_drafts_a_quotation_by_default(real_server):
    sentence = (
        "The ferry leaves the north pier at dawn, calls at three islands, and is back by dusk."
    )
    messages = [{"role": "user", "content": f"Repeat this sentence word for word: {sentence}"}]
    request = {
        "model": REAL_MODEL,
        "messages": messages,
        "temperature": 0,
        "max_tokens": 30,
        "logprobs": True,
    }
    reply = real_server.client().chat.completions.create(**request)
    with serve(REAL_MODEL, "--speculate", "off") as server:
        assert_alike(reply, server.client().chat.completions.create(**request))
    assert accepted(reply) > 0
