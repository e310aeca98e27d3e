"""The prefix cache on disk: --prefix-cache-dir."""

import resource
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from program import TINY_ADAPTERS, TINY_MODELS, launch, refusal, serve

PROMPT = [5 + i * i % 200 for i in range(200)]
FULL_PAGES = 192


def ask(server, prompt=PROMPT, **fields):
    """Gives the cached tokens, and the reply."""
    body = {"prompt": prompt, "max_tokens": 6, "temperature": 0, "logprobs": 3, "ignore_eos": True}
    reply = server.post("/v1/completions", {**body, **fields}).json()
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"]


def ask_once(model, folder, *flags, **fields):
    with serve(model, "--prefix-cache-dir", str(folder), *flags) as server:
        return ask(server, **fields)


def pages_in(folder):
    return sorted(path for path in folder.glob("*/*") if path.stat().st_size > 100)


@pytest.mark.parametrize("family", ["llama", "mistral", "deepseek_v3", "qwen3_5"])
def test_a_prefix_outlives_a_restart_on_another_instruction_set(family, tmp_path):
    cached, cold = ask_once(TINY_MODELS / family, tmp_path / "here")
    assert cached == 0
    model = shutil.copytree(TINY_MODELS / family, tmp_path / "model")
    folder = shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert ask_once(model, folder, "--isa", "scalar") == (FULL_PAGES, cold)
    for path in folder.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_a_prefix_outlives_its_eviction(tmp_path):
    flags = ["--prefix-cache-dir", str(tmp_path), "--kv-cache-tokens", "224"]
    with serve(TINY_MODELS / "llama", *flags) as server:
        _, cold = ask(server)
        while len(pages_in(tmp_path)) < FULL_PAGES // 16:
            assert server.get("/health").ok
        assert ask(server, PROMPT[::-1])[0] == 0
        assert ask(server) == (FULL_PAGES, cold)


def test_whatever_changes_the_bits_or_the_owner_misses(tmp_path):
    model, folder = shutil.copytree(TINY_MODELS / "llama", tmp_path / "model"), tmp_path / "cache"
    adapter = ["--lora", f"tuned={TINY_ADAPTERS / 'llama' / 'all'}"]
    with serve(model, "--prefix-cache-dir", str(folder), *adapter) as server:
        assert [ask(server, model=name)[0] for name in (None, "tuned")] == [0, 0]
    other = ["--lora", f"tuned={TINY_ADAPTERS / 'llama' / 'rslora'}"]
    with serve(model, "--prefix-cache-dir", str(folder), *other) as server:
        assert ask(server, model="tuned")[0] == 0
        assert ask(server, cache_salt="mine")[0] == 0
        assert ask(server)[0] == FULL_PAGES
    assert ask_once(model, folder, "--precision", "bf16")[0] == 0
    assert ask_once(model, folder, "--rope-factor", "2")[0] == 0
    weights = bytearray((model / "model.safetensors").read_bytes())
    weights[-4] ^= 1
    (model / "model.safetensors").write_bytes(weights)
    assert ask_once(model, folder)[0] == 0
    weights[-2] ^= 1
    (model / "model_new.safetensors").write_bytes(weights)
    ask_once(model, folder)
    (model / "model.safetensors").rename(model / "model.old.safetensors")
    (model / "model_new.safetensors").rename(model / "model.safetensors")
    assert ask_once(model, folder)[0] == 0


def test_a_request_that_fetches_into_a_full_pool_is_answered(tmp_path):
    model = TINY_MODELS / "llama"
    _, cold = ask_once(model, tmp_path)
    with serve(model, "--prefix-cache-dir", str(tmp_path), "--kv-cache-tokens", "256") as server:
        body = {"prompt": PROMPT[::-1], "max_tokens": 50, "ignore_eos": True, "n": 8}
        with ThreadPoolExecutor() as pool:
            others = pool.submit(server.post, "/v1/completions", body)
            assert ask(server)[1] == cold
        assert others.result().ok


def test_damage_costs_only_recomputation(tmp_path):
    model = TINY_MODELS / "llama"
    _, cold = ask_once(model, tmp_path)
    flipped, cut, *_ = pages_in(tmp_path)
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 4
    flipped.write_bytes(content)
    cut.write_bytes(cut.read_bytes()[:500])
    cached, reply = ask_once(model, tmp_path)
    assert cached < FULL_PAGES
    assert reply == cold
    assert ask_once(model, tmp_path) == (FULL_PAGES, cold)


def test_a_full_disk_costs_only_recomputation(tmp_path):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    model, flags = TINY_MODELS / "llama", ["--weight-cache-gib", "0", "--precision", "f32"]
    with launch(
        model, "--prefix-cache-dir", str(tmp_path), *flags, preexec_fn=fill_the_disk
    ) as server:
        _, cold = ask(server)
        server.wait_for_log("cannot keep prefixes")
        assert ask(server) == (FULL_PAGES, cold)
    assert pages_in(tmp_path) == []
    assert ask_once(model, tmp_path, *flags) == (0, cold)


def test_a_folder_that_cannot_serve_is_refused(tmp_path):
    (tmp_path / "file").touch()
    model, flag = TINY_MODELS / "llama", "--prefix-cache-dir"
    assert "cannot make" in refusal(model, flag, str(tmp_path / "file"))
    assert "ranks keep" in refusal(model, flag, str(tmp_path), "--pipeline", "2")
