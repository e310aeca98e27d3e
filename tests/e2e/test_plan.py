"""`tandem plan`."""

import json
import math
import re
import shutil
import struct
import subprocess

import pytest
from program import TANDEM, TINY_MODELS
from text_support import real_checkpoint


def plan(model, *flags):
    return subprocess.run([TANDEM, "plan", model, *flags], capture_output=True, check=True).stdout


# Scales, other modalities, a stored mask, MTP, and the keys of a layer that shares a cache.
NOT_PARAMETERS = re.compile(
    r"_scale_inv|_scales$|_weight_(scale|amax|outer)|visual\.|vision_tower|multi_modal|embed_audio"
    r"|\.attn\.bias$|mtp\.|language_model\.layers\.4\.self_attn\.k_proj"
)
# These derive some vectors as they load, such as norms without gains. The plan counts what is held.
WITH_DERIVED_VECTORS = ["qwen4", "qwen4_exp", "inkling2_loop"]


@pytest.mark.parametrize("family", sorted(path.name for path in TINY_MODELS.iterdir()))
def test_the_config_alone_gives_the_number_of_stored_values(family, tmp_path):
    config = json.loads((TINY_MODELS / family / "config.json").read_text())
    mtp_layer = f"layers.{config.get('num_hidden_layers')}."
    stored = 0
    for path in (TINY_MODELS / family).glob("*.safetensors"):
        data = path.read_bytes()
        header = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])
        for name, entry in header.items():
            if "shape" in entry and mtp_layer not in name and not NOT_PARAMETERS.search(name):
                stored += math.prod(entry["shape"]) * (2 if entry["dtype"] == "U8" else 1)
    shutil.copy(TINY_MODELS / family / "config.json", tmp_path)
    counted = json.loads(plan(tmp_path, "--json"))["parameters"]
    assert counted == (
        pytest.approx(stored, rel=0.01) if family in WITH_DERIVED_VECTORS else stored
    )


@pytest.mark.parametrize(
    ("family", "key_values"),
    [
        ("gemma4", 3 * 20 + 1 * 40),  # its last two layers share the caches of others
        ("inkling2_loop", (2 + 2 * 3) * 20 + (1 + 2 * 3) * 2 * 12),  # four layers run three times
    ],
)
def test_shared_caches_count_once_and_looped_ones_for_each_pass(family, key_values):
    report = json.loads(plan(TINY_MODELS / family, "--json"))
    assert report["kv_bytes_per_token"] == key_values * 2 * 2  # and values, in 16 bits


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
