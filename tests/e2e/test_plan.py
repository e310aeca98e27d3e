"""`tandem plan`."""

import json
import math
import shutil
import struct
import subprocess

import pytest
from program import TANDEM, TINY_MODELS
from text_support import real_checkpoint


def plan(model, *flags):
    return subprocess.run([TANDEM, "plan", model, *flags], capture_output=True, check=True).stdout


@pytest.mark.parametrize("family", sorted(path.name for path in TINY_MODELS.iterdir()))
def test_the_config_alone_gives_the_number_of_stored_values(family, tmp_path):
    not_run = ["_scale_inv", "visual.", "mtp."]
    if family == "deepseek_v3":
        not_run.append("layers.3.")
    stored = 0
    for path in (TINY_MODELS / family).glob("*.safetensors"):
        data = path.read_bytes()
        header = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])
        for name, entry in header.items():
            if "shape" in entry and not any(part in name for part in not_run):
                stored += math.prod(entry["shape"])
    shutil.copy(TINY_MODELS / family / "config.json", tmp_path)
    assert json.loads(plan(tmp_path, "--json"))["parameters"] == stored


def test_a_real_model():
    report = json.loads(plan(real_checkpoint(), "--json"))
    assert report["parameters"] == report["active_parameters"] == 134_515_008
    assert report["flops_per_token"] == pytest.approx(2 * 134_515_008, rel=1e-3)
    assert report["kv_bytes_per_token"] == 30 * 2 * 3 * 64 * 2
    assert report["fits"] and report["max_total_tokens"] == 8192
    assert 1 <= report["prefill_tokens_beside_a_stream"] <= report["max_batch_prefill_tokens"]
    fixed = json.loads(plan(real_checkpoint(), "--json", "--max-batch-prefill-tokens", "777"))
    assert fixed["max_batch_prefill_tokens"] == fixed["prefill_tokens_beside_a_stream"] == 777


def test_weights_are_placed_with_the_threads_of_each_numa_node(monkeypatch):
    monkeypatch.setenv("HWLOC_SYNTHETIC", "package:2 core:2 pu:1")
    assert json.loads(plan(TINY_MODELS / "llama", "--json"))["numa_nodes"] == []
    monkeypatch.setenv("HWLOC_SYNTHETIC", "package:2 numa:1 core:3 pu:2")
    report = json.loads(plan(TINY_MODELS / "llama", "--json", "--threads", "3"))
    weights = report["memory_by_precision"]["int8"]["weight_bytes"]
    assert report["numa_nodes"] == [
        {"node": 0, "threads": 2, "weight_bytes": weights * 2 // 3},
        {"node": 1, "threads": 1, "weight_bytes": weights // 3},
    ]
    assert b"NUMA node 1" in plan(TINY_MODELS / "llama", "--threads", "3")


def test_a_model_that_does_not_fit_is_still_described(tmp_path):
    config = json.loads((TINY_MODELS / "llama/config.json").read_text())
    sizes = {"hidden_size": 2**18, "intermediate_size": 2**23}
    (tmp_path / "config.json").write_text(json.dumps(config | sizes))
    assert json.loads(plan(tmp_path, "--json"))["fits"] is False
    assert b"no: the model needs" in plan(tmp_path)
