"""`tandem quantize`, and the checkpoints that it writes."""

import json
import re
import shutil
import struct
import subprocess

import numpy as np
import pytest
from program import TANDEM, TINY_MODELS, refusal, serve

PROMPT = [(7 * i * i) % 300 + 5 for i in range(120)]


def quantize(model, out, *flags, tokens=1024):
    command = [TANDEM, "quantize", model, "--out", out, f"--tokens={tokens}", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def tensors_in(folder):
    tensors = {}
    for path in folder.glob("*.safetensors"):
        data = path.read_bytes()
        (length,) = struct.unpack("<Q", data[:8])
        for name, entry in json.loads(data[8 : 8 + length]).items():
            if name != "__metadata__":
                first, end = (8 + length + at for at in entry["data_offsets"])
                tensors[name] = entry["shape"], np.frombuffer(data[first:end], np.uint8)
    return tensors


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def prompt_logprobs(model, *flags):
    with serve(model, *flags) as server:
        body = {"prompt": PROMPT, "max_tokens": 0, "echo": True, "logprobs": 0}
        choice = server.post("/v1/completions", body).json()["choices"][0]
        return np.array(choice["logprobs"]["token_logprobs"][1:])


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    out = tmp_path_factory.mktemp("quantized") / "llama"
    assert quantize(TINY_MODELS / "llama_heads32", out).returncode == 0
    return out


@pytest.mark.parametrize("family", ["gemma4", "gemma4_moe", "phi3"])
def test_every_layers_projections_are_rounded(family, tmp_path):
    """Among them are layers that only run together, and linears that are stored as one."""
    assert quantize(TINY_MODELS / family, tmp_path / "out").returncode == 0
    names = tensors_in(tmp_path / "out")
    assert [name for name in names if re.search(r"o_proj\.weight_Q._K$", name)]
    left = r"(self_attn|mlp)\.(q|qkv|o|gate|up|gate_up|down)_proj\.weight$"
    assert not [name for name in names if re.search(left, name)]


@pytest.mark.parametrize(
    "family", ["llama", "granitemoe", "deepseek_v2", "qwen3_5", "gemma4", "phi3", "qwen4_exp"]
)
def test_the_result_is_served_and_stays_near_the_model(family, tmp_path):
    result = quantize(TINY_MODELS / family, tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"KL divergence from f32 is ([\d.]+)", result.stdout)[1]) > 0
    exact = prompt_logprobs(TINY_MODELS / family, "--precision=f32")
    calibrated = np.median(np.abs(prompt_logprobs(tmp_path / "out") - exact))
    at_int8 = np.median(np.abs(prompt_logprobs(TINY_MODELS / family) - exact))
    # Matrices this narrow get five bits, whose steps are eight times int8's.
    assert 0 < calibrated < 8 * at_int8
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def unpack_first_superblock(row, groups, bits, parts, offsets):
    """As docs/quantized.md describes version 1."""
    commons = 2 if offsets else 1
    common = row[: 2 * commons].copy().view(np.float16).astype(np.float32)
    blocks = row[2 * commons :][: groups * (4 * bits + parts * commons)].reshape(groups, -1)

    def plane(first, width):
        words = blocks[:, first : first + 4 * width].reshape(groups, width, 1, 4)
        shifts = np.arange(0, 8, width).reshape(-1, 1)
        return (words >> shifts & (1 << width) - 1).reshape(groups, 32)

    levels = plane(0, 4) + (16 * plane(16, bits - 4) if bits > 4 else 0)
    factors = blocks[:, 4 * bits :].view(np.int8).repeat(32 // parts, axis=1)
    if offsets:
        return (common[0] * factors[:, :32] * levels + common[1] * factors[:, 32:]).ravel()
    return (common[0] * factors * (levels - 32)).ravel()


def test_the_bytes_are_those_of_format_version_1(quantized, tmp_path):
    assert quantize(TINY_MODELS / "granitemoe", tmp_path / "out").returncode == 0
    layouts = {"Q4_K": (4, 1, True), "Q5_K": (5, 1, True), "Q6_K": (6, 2, False)}
    seen = set()
    for family, folder in [("llama_heads32", quantized), ("granitemoe", tmp_path / "out")]:
        config = json.loads((folder / "config.json").read_text())
        assert config["quantization_config"] == {"quant_method": "tandem", "tandem_format": 1}
        originals = tensors_in(TINY_MODELS / family)
        for name, (_, data) in tensors_in(folder).items():
            if name in originals:
                assert np.array_equal(data, originals[name][1])
                continue
            shape, original = originals[name[:-5]]
            weights = (original.view(np.uint16)[: shape[-1]].astype(np.uint32) << 16).view("f4")
            row = unpack_first_superblock(data, -(-shape[-1] // 32), *layouts[name[-4:]])
            assert np.corrcoef(row[: shape[-1]], weights)[0, 1] > 0.97, name
            seen.add(name[-4:])
    assert seen == set(layouts)


def test_the_result_depends_on_neither_threads_nor_instructions(quantized, tmp_path):
    flags = ["--threads=3", "--isa=scalar"]
    assert quantize(TINY_MODELS / "llama_heads32", tmp_path / "out", *flags).returncode == 0
    assert files_in(tmp_path / "out") == files_in(quantized)


def test_a_text_gives_the_same_however_it_was_saved(tmp_path):
    text = "".join(f"Line {i} says that {i * i} is a square.\n" for i in range(200))
    forms = {"plain": text.encode(), "windows": text.replace("\n", "\r\n").encode("utf-8-sig")}
    for name, data in forms.items():
        (tmp_path / f"{name}.txt").write_bytes(data)
        flag = f"--text={tmp_path / name}.txt"
        assert quantize(TINY_MODELS / "llama", tmp_path / name, flag).returncode == 0
    assert files_in(tmp_path / "plain") == files_in(tmp_path / "windows")


@pytest.mark.parametrize(
    ("data", "cause"), [(b"Too short.", "needs at least"), ("a".encode("utf-16") * 900, "UTF-8")]
)
def test_a_text_that_will_not_do_is_refused_and_leaves_nothing(data, cause, tmp_path):
    (tmp_path / "text").write_bytes(data)
    result = quantize(TINY_MODELS / "llama", tmp_path / "out", f"--text={tmp_path / 'text'}")
    assert result.returncode == 1 and cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["text"]


def test_nothing_is_overwritten_and_nothing_quantized_twice(quantized, tmp_path):
    before = files_in(quantized)
    assert "is there already" in quantize(TINY_MODELS / "llama", quantized).stderr
    assert files_in(quantized) == before
    assert "only safetensors in f32" in quantize(quantized, tmp_path / "out").stderr


def test_a_later_format_is_refused(quantized, tmp_path):
    later = shutil.copytree(quantized, tmp_path / "later")
    config = json.loads((later / "config.json").read_text())
    config["quantization_config"]["tandem_format"] = 2
    (later / "config.json").write_text(json.dumps(config))
    assert "a later Tandem" in refusal(later)
