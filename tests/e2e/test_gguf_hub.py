"""GGUF files from a mock hub."""

import json
import subprocess
from collections.abc import Iterator

import huggingface_hub
import pytest
from gguf_files import GGUF, LLAMA, PARTS, read_gguf, write_gguf
from mock_hub import REPO_ID, MockHub
from program import TANDEM, refusal, serve

IN_PARTS = {f"Q8_0/{part.name}": part.read_bytes() for part in PARTS}
FILES = IN_PARTS | {
    "mmproj-Q4_K_M.gguf": b"for images",
    "tiny-BF16.gguf": b"never fetched",
    "tiny-F16.gguf": (GGUF / "qwen3.gguf").read_bytes(),
    "tiny-UD-Q4_K_M.gguf": LLAMA.read_bytes(),
    "tiny-lora.gguf": (GGUF / "llama-lora.gguf").read_bytes(),
    "config.json": b"{}",
}


@pytest.fixture
def hub() -> Iterator[MockHub]:
    hub = MockHub()
    hub.publish(FILES)
    yield hub
    hub.close()


@pytest.fixture
def env(hub, tmp_path):
    home = {"HOME": str(tmp_path), "OLLAMA_MODELS": str(tmp_path)}
    return home | {"HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": hub.url}


def fetched_whole(hub):
    return {seen.path.split("/", 3)[3] for seen in hub.weight_downloads() if not seen.range}


def plan(model, env):
    result = subprocess.run([TANDEM, "plan", model, "--json"], env=env, capture_output=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("tag", "names"),
    [("", {"tiny-UD-Q4_K_M.gguf"}), (":f16", {"tiny-F16.gguf"}), (":Q8_0", set(IN_PARTS))],
)
def test_only_the_named_file_comes(hub, env, tmp_path, tag, names):
    with serve(REPO_ID + tag, env=env) as server:
        assert server.get("/info").json()["model_sha"] == hub.refs["main"]
    assert fetched_whole(hub) == names
    cache = huggingface_hub.scan_cache_dir(tmp_path / "hf" / "hub")
    assert not cache.warnings and next(iter(cache.repos)).nb_files == len(names)

    hub.seen.clear()
    with serve(REPO_ID + tag, env=env | {"HF_HUB_OFFLINE": "1"}):
        assert not hub.seen


def test_a_drafter_and_an_adapter_by_their_tags(hub, env):
    with serve(REPO_ID, "--drafter", f"{REPO_ID}:F16", "--lora", f"a={REPO_ID}:lora", env=env):
        assert fetched_whole(hub) == {"tiny-UD-Q4_K_M.gguf", "tiny-F16.gguf", "tiny-lora.gguf"}


@pytest.mark.parametrize("faults", [[], ["cut", "no ranges"]], ids=["ranges", "faults"])
def test_plan_needs_only_the_header(hub, env, tmp_path, faults):
    keys, tensors = read_gguf(LLAMA)
    long = write_gguf(tmp_path / "long.gguf", keys | {"general.license": "x" * 70_000}, tensors)
    hub.publish({"tiny-Q4_0.gguf": long.read_bytes() + bytes(1 << 20)})
    hub.faults = list(faults)
    remote = plan(f"{REPO_ID}:Q4_0", env)
    assert remote["parameters"] == plan(LLAMA, env)["parameters"]
    assert hub.weight_downloads()[-1].range == "bytes=65536-262143"
    assert not fetched_whole(hub)

    offline = env | {"HF_HUB_OFFLINE": "1"}
    assert plan(f"{REPO_ID}:Q4_0", offline)["fits"]
    assert "not whole" in refusal(f"{REPO_ID}:Q4_0", env=offline)
    assert "only the header" in refusal(next(tmp_path.rglob("*.header")), env=env)


def test_what_cannot_run_is_refused_before_its_weights_come(hub, env, tmp_path):
    assert "It has Q8_0/parts-00001-of-00003.gguf, tiny-BF16.gguf" in refusal(
        f"{REPO_ID}:Q3", env=env
    )
    keys, tensors = read_gguf(LLAMA)
    files = {"../escaped-Q2_K.gguf": b"", "a-Q5_0-00001-of-00002.gguf": b""}
    for key in ["general.architecture", "tokenizer.ggml.pre"]:
        files[f"{key}.gguf"] = write_gguf(tmp_path / key, keys | {key: "new"}, tensors).read_bytes()
    hub.publish(files)
    unknown = refusal(f"{REPO_ID}:architecture", env=env)
    assert "architecture 'new'" in unknown and unknown.endswith("nearest to this model is llama")
    assert "pre-tokenizer 'new'" in refusal(f"{REPO_ID}:pre", env=env)
    assert "lacks a-Q5_0-00002-of-00002.gguf" in refusal(f"{REPO_ID}:Q5_0", env=env)
    assert "no GGUF file with the tag Q2_K" in refusal(f"{REPO_ID}:Q2_K", env=env)
    assert not fetched_whole(hub)
