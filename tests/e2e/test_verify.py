"""`tandem verify`. Without PyTorch, its text checks run whole, and its model checks in parts."""

import argparse
import importlib.util
import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gguf_files import GGUF, read_gguf, write_gguf
from mock_hub import REPO_ID, MockHub
from program import GOLDENS, REPO, TANDEM, TINY_MODELS

LLAMA = TINY_MODELS / "llama"
DIFFERED = 3
TEMPLATE = """{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{ message.content }}{% for call in message.tool_calls %}<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking %}<think>{% endif %}{% endif %}"""
needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="`make check-verify` runs this"
)


def verify(model, *flags, **variables):
    environment = os.environ | {"TANDEM_PYTHON": sys.executable} | variables
    command = [TANDEM, "verify", model, *flags]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def words_of(run):
    return " ".join(run.stdout.split())


def change_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def negate(folder, tensor):
    path = folder / "model.safetensors"
    data = bytearray(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    first, end = json.loads(data[8:start])[tensor]["data_offsets"]
    np.frombuffer(data, np.uint16, (end - first) // 2, start + first)[:] ^= 0x8000
    path.write_bytes(data)


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(LLAMA, tmp_path / "private project" / "copy"))


@pytest.fixture
def verifier(monkeypatch):
    monkeypatch.syspath_prepend(REPO / "src/verifier")


def test_a_template_with_tools_and_reasoning_agrees_in_every_chat(copy):
    (copy / "chat_template.jinja").write_text(TEMPLATE)
    run = verify(copy, "--layers=0")
    assert run.returncode == 0, run.stdout + run.stderr
    report = words_of(run)
    assert "tokens agrees" in report and "template agrees" in report
    assert "a call and its result, earlier reasoning" in report and "not compared" not in report
    assert "family llama" in report and "hidden_size=72" in report and "transformers 5" in report


def test_another_tokenizer_and_template_are_located_and_nothing_private_is_told(copy):
    change_json(copy / "tokenizer.json", lambda it: it["model"]["merges"].reverse())
    change_json(copy / "config.json", lambda it: it.update(_name_or_path="/home/ann/plans"))
    template = copy / "chat_template.jinja"
    template.write_text(template.read_text().replace("assistant", "\x1b[2J```hunter2hunter2"))
    run = verify(copy, "--layers=0", f"--reference={LLAMA}", HF_TOKEN="hunter2hunter2")
    assert run.returncode == DIFFERED, run.stderr
    report = words_of(run)
    assert "tokens DIFFERS" in report and "prose: from token" in report
    assert "template DIFFERS" in report and "plain: from character 63" in report
    assert "not compared, since the template cannot show it: tools, a call" in report
    assert report.count("```") == 2
    for private in ("private", "ann/", str(REPO), "hunter2", "\x1b"):
        assert private not in report


def test_a_class_that_departs_from_tokenizer_json_is_shown_but_is_no_fault(copy):
    """Qwen2's normalizes to NFC, whatever the file says."""
    own = {"tokenizer_class": "Qwen2Tokenizer", "unk_token": None, "pad_token": None}
    change_json(copy / "tokenizer_config.json", lambda it: it.update(own))
    run = verify(copy, "--layers=0")
    assert run.returncode == 0, run.stdout
    assert "Qwen2Tokenizer departs" in words_of(run) and "accents: from token" in words_of(run)


def test_a_repositorys_code_runs_only_if_asked(copy, tmp_path):
    mark = tmp_path / "ran"
    (copy / "own.py").write_text(
        f"open({str(mark)!r}, 'w')\n"
        "from transformers import PreTrainedTokenizerFast\n"
        "class Own(PreTrainedTokenizerFast): pass\n"
    )
    own = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": [None, "own.Own"]}}
    change_json(copy / "tokenizer_config.json", lambda it: it.update(own))
    verify(copy, "--layers=0", HF_HOME=str(tmp_path))
    assert not mark.exists()
    assert verify(copy, "--layers=0", "--trust-remote-code", HF_HOME=str(tmp_path)).returncode == 0
    assert mark.exists()


def test_a_model_that_tandem_refuses_gets_a_report_without_its_weights_coming(tmp_path):
    files = {path.name: path.read_bytes() for path in LLAMA.iterdir()}
    hub = MockHub()
    hub.publish(files | {"config.json": files["config.json"].replace(b'"llama"', b'"alpaca"')})
    try:
        run = verify(REPO_ID, "--layers=0", HF_HOME=str(tmp_path), HF_ENDPOINT=hub.url)
    finally:
        hub.close()
    assert run.returncode == 1 and "The nearest to this model is llama" in words_of(run)
    assert not hub.weight_downloads() and str(tmp_path) not in run.stdout


def test_what_to_install_is_named(tmp_path):
    assert "TANDEM_PYTHON" in verify(LLAMA, TANDEM_PYTHON="/no/python").stderr
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    run = verify(LLAMA, TANDEM_PYTHON=str(tmp_path / "bin/python"))
    assert run.returncode == 1 and "pip install transformers jinja2 numpy torch" in run.stderr
    assert "must not be negative" in verify(LLAMA, "--layers=-1").stderr


def trace(model, folder, tokens, layers=3):
    from tandem_side import trace_model

    unset = dict.fromkeys(["revision", "chat_template", "device", "isa", "threads"])
    folder.mkdir()
    arguments = argparse.Namespace(tandem=TANDEM, precision="f32", **unset)
    return trace_model(arguments, folder, str(model), tokens, layers)


def test_traced_logprobs_are_transformers_and_a_changed_layer_is_located(copy, tmp_path, verifier):
    from findings import Verdict
    from model_checks import TOLERANCES, check_layers, check_logprobs

    golden, exact = json.loads((GOLDENS / "llama.json").read_text()), TOLERANCES["exact"]
    right = trace(LLAMA, tmp_path / "right", golden["tokens"])
    assert np.abs(right.logprobs[:, 0] - golden["next_token_logprobs"]).max() < 1e-3
    first_two = trace(LLAMA, tmp_path / "two", golden["tokens"], layers=2)
    assert np.array_equal(first_two.states[:, :2], right.states[:, :2])

    negate(copy, "model.layers.1.mlp.down_proj.weight")
    wrong = trace(copy, tmp_path / "wrong", golden["tokens"])
    found = check_layers(wrong.states, right.states, exact)
    assert found.verdict == Verdict.DIFFERS and found.summary.startswith("first in layer 1,")
    logprobs = np.array(golden["next_token_logprobs"])
    assert check_logprobs(wrong.logprobs[:, 0], logprobs, exact).verdict == Verdict.DIFFERS
    assert check_logprobs(right.logprobs[:, 0], logprobs, exact).verdict == Verdict.AGREES


def test_a_late_fault_and_a_nan_are_located_but_one_routers_tie_is_not_a_fault(verifier):
    from model_checks import TOLERANCES, check_layers

    def summary(tokens, state, value):
        ours = np.ones((200, 4, 8))
        ours[tokens, state:] = value
        return check_layers(ours, np.ones_like(ours), TOLERANCES["exact"]).summary

    assert summary(slice(128, None), 2, 1.01) == (
        "first in layer 1, for 72 tokens from position 128"
    )
    assert summary(slice(None), 3, np.nan).startswith("first in layer 2 or the final norm")
    assert summary(slice(None), 0, 2).startswith("first in the embedding")
    assert "within" in summary(17, 1, 1.5)


def test_a_model_that_is_too_large_is_told_how_many_layers_fit(verifier):
    from findings import CannotCompare
    from verification import require_memory

    needs = [gib << 30 for gib in range(2, 9)]
    require_memory(needs, 5, 7 << 30)
    with pytest.raises(CannotCompare, match="needs 8.0 GiB, but 6.0 GiB .* --layers 4;"):
        require_memory(needs, 6, 6 << 30)


@needs_torch
@pytest.mark.parametrize("family", sorted(path.name for path in TINY_MODELS.iterdir()))
def test_every_family_agrees(family, tmp_path):
    """transformers cannot unpack the fixtures' ragged blocks of FP8, so it gets floats."""
    reference = TINY_MODELS / family
    if '"fp8"' in (reference / "config.json").read_text():
        from goldens.loading import load_tensors
        from safetensors.torch import save_file

        reference = Path(shutil.copytree(reference, tmp_path / "floats"))
        save_file(load_tensors(reference), reference / "model.safetensors")
        change_json(reference / "config.json", lambda it: it.pop("quantization_config"))
    run = verify(TINY_MODELS / family, f"--reference={reference}", "--tolerance=exact")
    assert "layers agrees" in words_of(run) and "logprobs agrees" in words_of(run), run.stdout


@needs_torch
def test_a_model_that_is_cut_where_its_loop_ends_agrees():
    run = verify(TINY_MODELS / "inkling2_loop", "--layers=6")
    assert "layers agrees" in words_of(run) and "logprobs agrees" in words_of(run), run.stdout


@needs_torch
def test_a_changed_layer_is_located_and_the_layers_before_it_agree(copy):
    negate(copy, "model.layers.1.self_attn.o_proj.weight")
    run = verify(copy, f"--reference={LLAMA}")
    assert run.returncode == DIFFERED and "first in layer 1," in words_of(run)
    assert verify(copy, f"--reference={LLAMA}", "--layers=1").returncode == 0
    assert "first in layer 1," in words_of(verify(copy, f"--reference={LLAMA}", "--precision=int8"))


@needs_torch
def test_a_gguf_file_is_compared_with_itself_unless_transformers_would_misread_it(tmp_path):
    scaled = verify(GGUF / "qwen2.gguf")
    assert scaled.returncode == 1 and "cannot read this file's RoPE scaling" in words_of(scaled)
    keys, tensors = read_gguf(GGUF / "qwen2.gguf")
    keys = {key: value for key, value in keys.items() if "rope.scaling" not in key}
    run = verify(write_gguf(tmp_path / "plain.gguf", keys, tensors))
    assert "layers agrees" in words_of(run) and "logprobs agrees" in words_of(run), run.stdout
