"""One server with several models."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from program import REPO, TINY_MODELS, launch, refusal, serve

GGUF = REPO / "tests" / "fixtures" / "gguf"
FAMILIES = ["llama", "qwen3_5", "mixtral"]


def ask(server, model=None):
    body = {"model": model, "prompt": [5, 6, 7] * 20, "temperature": 0, "logprobs": 2}
    return server.post("/v1/completions", {**body, "max_tokens": 24, "ignore_eos": True})


def loaded(server):
    return [each["id"] for each in server.get("/v1/models").json()["data"] if each["loaded"]]


@pytest.fixture(scope="module")
def alone():
    replies = {}
    for family in FAMILIES:
        with serve(TINY_MODELS / family) as server:
            replies[str(TINY_MODELS / family)] = ask(server).json()["choices"]
    return replies


def test_models_that_run_together_give_the_replies_that_they_give_alone(alone):
    first, *others = alone
    with serve(first, *others, "--threads", "3") as server:
        assert loaded(server) == []
        assert server.get("/info").json()["model_id"] == first
        names = list(alone) * 6
        with ThreadPoolExecutor(len(names)) as pool:
            replies = pool.map(lambda name: ask(server, name).json()["choices"], names)
        assert list(replies) == [alone[name] for name in names]
        assert loaded(server) == list(alone)
        tasks = Path(f"/proc/{server.process.pid}/task").glob("*/comm")
        assert [task.read_text() for task in tasks].count("tandem-compute\n") == 2
        assert all(server.metrics()[f"tandem_model_loaded:{name}"] == 1 for name in alone)

        assert ask(server).json()["model"] == first
        unknown = ask(server, "owner/to-download")
        assert (unknown.status_code, unknown.json()["error"]["code"]) == (404, "model_not_found")


def test_models_take_turns_in_a_small_budget(alone):
    first, *others = alone
    flags = ["--max-total-tokens", "128", "--kv-cache-tokens", "128", "--max-batch-size", "4"]
    flags += ["--max-snapshots", "2", "--speculate", "off"]
    with serve(first, *others, *flags) as server:
        most_mib = max(map(float, re.findall(r"takes up to ([\d.]+) MiB", server.log)))
    with serve(first, *others, *flags, "--memory-gib", str(1.05 * most_mib / 1024)) as server:
        names = list(alone) * 3
        with ThreadPoolExecutor(len(names)) as pool:
            replies = pool.map(lambda name: ask(server, name).json()["choices"], names)
        assert list(replies) == [alone[name] for name in names]
        assert 0 < len(loaded(server)) < len(alone)
        assert "unloading" in server.log


def test_a_folder_is_served_and_a_broken_model_harms_no_other(tmp_path):
    shutil.copytree(TINY_MODELS / "llama", tmp_path / "maker" / "good")
    shutil.copytree(TINY_MODELS / "qwen2", tmp_path / "cut-short")
    shutil.copy(GGUF / "qwen3.gguf", tmp_path)
    for part in GGUF.glob("parts-*"):
        shutil.copy(part, tmp_path / "maker")
    (tmp_path / "junk.gguf").write_text("no model")
    with serve(None, "--models-dir", str(tmp_path), "--max-total-tokens", "1000000") as server:
        names = {model.id for model in server.client().models.list()}
        assert names == {"cut-short", "maker/good", "parts", "qwen3"}
        assert "leaving out junk" in server.log

        weights = min((tmp_path / "cut-short").glob("*.safetensors"))
        whole = weights.read_bytes()
        weights.write_bytes(whole[:5000])
        failed = ask(server, "cut-short")
        assert failed.status_code == 503
        assert "failed to load" in failed.json()["error"]["message"]
        assert server.get("/health").ok
        weights.write_bytes(whole)
        assert all(ask(server, name).ok for name in names)


def test_a_request_that_waits_for_its_model_is_answered_after_sigterm(tmp_path):
    model = shutil.copytree(TINY_MODELS / "llama", tmp_path / "slow")
    with launch(TINY_MODELS / "qwen2", str(model)) as server, ThreadPoolExecutor() as pool:
        server.wait_for_log("listening on")
        # Its loading stops at this file, until that is written.
        settings = model / "generation_config.json"
        text = settings.read_text()
        settings.unlink()
        os.mkfifo(settings)
        reply = pool.submit(ask, server, str(model))
        with settings.open("w") as pipe:
            server.process.terminate()
            server.wait_for_log("draining 1 open")
            pipe.write(text)
        assert reply.result().ok
        assert server.process.wait(timeout=60) == 0


def test_what_cannot_be_served_together_is_refused(tmp_path):
    llama, qwen = TINY_MODELS / "llama", str(TINY_MODELS / "qwen2")
    assert "given twice" in refusal(llama, str(llama))
    assert "ranks serve one model" in refusal(llama, qwen, "--pipeline", "2")
    assert "no GGUF file" in refusal(None, "--models-dir", str(tmp_path))


def test_priority_must_be_an_integer(tiny_server):
    body = {"prompt": "hi", "max_tokens": 1}
    assert tiny_server.post("/v1/completions", {**body, "priority": -3}).ok
    refused = tiny_server.post("/v1/completions", {**body, "priority": "high"})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "priority")
