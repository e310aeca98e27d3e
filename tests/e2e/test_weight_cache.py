"""The cache of packed weights, as its user meets it."""

import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from program import REPO, TANDEM, TINY_MODELS, serve

LLAMA = TINY_MODELS / "llama"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TANDEM_WEIGHT_CACHE_DIR", str(tmp_path / "weights"))
    return tmp_path / "weights"


def tandem(*arguments, **options):
    result = subprocess.run([TANDEM, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


def logprobs(server):
    body = {"prompt": [5, 9, 7], "max_tokens": 6, "temperature": 0, "logprobs": 3}
    return server.post("/v1/completions", body).json()["choices"][0]["logprobs"]


def start(model, *flags):
    with serve(model, "--threads", "1", *flags) as server:
        return logprobs(server), server.log


def test_a_second_start_maps_what_the_first_wrote(cache):
    expected, log = start(LLAMA, "--weight-cache-gib", "0")
    assert "weight cache" not in log and not cache.exists()
    with serve(LLAMA) as first, serve(LLAMA) as second:
        assert "found 0.0 KiB and wrote" in first.log and "and wrote 0.0 KiB" in second.log
        (pack,) = cache.iterdir()
        for server in (first, second):
            assert str(pack) in Path(f"/proc/{server.process.pid}/maps").read_text()
        assert re.search(rf"KiB .* int8 +{LLAMA} \(in use\)", tandem("cache").stdout)
        assert "is in use" in tandem("cache", "clear").stdout
        assert logprobs(first) == logprobs(second) == expected
    assert tandem("cache", "list").stdout.startswith("0.0 KiB of at most")


def test_ranks_share_packs_with_each_other_and_with_one_process(cache):
    expected, _ = start(LLAMA, "--weight-cache-gib", "0")
    assert start(LLAMA, "--pipeline", "2", "--context-parallel", "2")[0] == expected
    assert len(list(cache.iterdir())) == 3  # each stage's layers, and the head
    found, log = start(LLAMA)
    assert found == expected and "and wrote 0.0 KiB" in log


@pytest.mark.usefixtures("cache")
def test_a_drafter_with_the_same_names_and_shapes_has_its_own_matrices(tmp_path):
    flags = ["--drafter", str(shutil.copytree(LLAMA, tmp_path / "drafter")), "--speculate", "3"]
    expected, _ = start(LLAMA)
    for counts in (r"found (\S+) KiB and wrote \1 KiB", "and wrote 0.0 KiB"):
        found, log = start(LLAMA, *flags)
        assert found == expected and re.search(counts, log), log


def test_a_limit_on_files_costs_only_time(cache):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    result = tandem("chat", LLAMA, "--max-tokens", "2", input="Hi", preexec_fn=limit)
    assert "ulimit -f" in result.stderr and not list(cache.iterdir())


def test_it_lies_in_the_users_cache_folder(tmp_path):
    home = {"HOME": str(tmp_path)}
    assert f"{tmp_path}/.cache/tandem/weights" in tandem("cache", env=home).stdout
    elsewhere = home | {"XDG_CACHE_HOME": str(tmp_path / "x")}
    assert f"{tmp_path}/x/tandem/weights" in tandem("cache", env=elsewhere).stdout
    assert not os.listdir(tmp_path)


def test_a_quantized_checkpoint_is_served_as_stored(tmp_path):
    for file in (REPO / "tests/fixtures/quantized/gptq_act_order").iterdir():
        (tmp_path / file.name).symlink_to(file)
    (tmp_path / "tokenizer.json").symlink_to(LLAMA / "tokenizer.json")
    expected, log = start(tmp_path)
    assert "weights as stored in GPTQ-Int4" in log
    found, log = start(tmp_path, "--quantize", "gptq")
    assert found == expected and "and wrote 0.0 KiB" in log
