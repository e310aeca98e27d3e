"""`tandem train-drafter`. Only its first half, the recording, runs without PyTorch."""

import importlib.util
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
from array import array

import numpy as np
import pytest
from program import REPO, TANDEM, serve
from streams import LLAMA

WIDTH, TAPS = 40, 4
needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="`make check-training` runs this"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The trained Llama goes on from any letters, so its template adds nothing."""
    folder = tmp_path_factory.mktemp("model")
    for path in LLAMA.iterdir():
        (folder / path.name).write_bytes(path.read_bytes())
    (folder / "chat_template.jinja").write_text("{{ messages[-1].content }}")
    return folder


def letters(count):
    return [
        "".join(chr(65 + n // 24**k % 24) for k in range(3)) + "AB"
        for n in range(0, 37 * count, 37)
    ]


def record(model, folder, tokens, prompts=60):
    asked = [{"messages": [{"role": "user", "content": text}]} for text in letters(prompts)]
    (folder / "prompts.json").write_text(json.dumps({"prompts": asked}))
    flags = [
        f"--prompts={folder}/prompts.json",
        f"--data={folder}",
        f"--tokens={tokens}",
        "--reply-tokens=10",
    ]
    return subprocess.run(
        [TANDEM, "record-states", model, *flags, "--precision=f32"], capture_output=True, text=True
    )


def replies_in(folder):
    data, replies = (folder / "replies.bin").read_bytes(), {}
    while data:
        index, _, count = struct.unpack_from("<3i", data)
        middle = 12 + 4 * count
        end = middle + 2 * (count - 1) * TAPS * WIDTH
        assert index not in replies and end <= len(data)
        replies[index] = list(array("i", data[12:middle])), data[middle:end]
        data = data[end:]
    return replies


def floats(data):
    return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)


def test_recorded_states_give_the_models_own_tokens(model, tmp_path):
    assert record(model, tmp_path, 10_000).returncode == 0
    assert json.loads((tmp_path / "model.json").read_text())["entering"] == [2, 4, 5]
    head = floats((tmp_path / "head.bf16").read_bytes()).reshape(-1, WIDTH)
    replies = replies_in(tmp_path)
    assert len(replies) == 60
    for tokens, states in (replies[index] for index in range(0, 60, 2)):
        final = floats(states).reshape(-1, TAPS, WIDTH)[4:, -1]
        assert (final @ head.T).argmax(1).tolist() == tokens[5:]


def test_a_recording_goes_on_after_a_torn_write_and_refuses_other_prompts(model, tmp_path):
    record(model, tmp_path, 10_000)
    whole = replies_in(tmp_path)
    os.truncate(tmp_path / "replies.bin", 50_001)
    assert record(model, tmp_path, 10_000).returncode == 0
    assert replies_in(tmp_path) == whole
    assert "other weights, prompts" in record(model, tmp_path, 10_000, prompts=61).stderr


def test_a_recording_skips_a_bad_prompt_and_is_not_taken_for_changed_weights(model, tmp_path):
    changed = shutil.copytree(model, tmp_path / "model")
    (changed / "chat_template.jinja").write_text(
        "{{ messages[-1].content * (999 if messages[-1].content[0] == 'N' else 1) }}"
    )
    run = record(changed, tmp_path, 10_000, prompts=3)
    assert run.returncode == 0 and "leaving out prompt 2" in run.stderr
    assert sorted(replies_in(tmp_path)) == [0, 2]
    weights = changed / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-64] + bytes(64))
    assert "other weights" in record(changed, tmp_path, 10_000, prompts=3).stderr


def command(model, out, *flags):
    return [TANDEM, "train-drafter", model, "--out", out, *flags]


def environment():
    return os.environ | {"TANDEM_PYTHON": sys.executable}


def test_bad_arguments_and_missing_tools_are_named(model, tmp_path):
    def error(out, *flags, **variables):
        run = subprocess.run(
            command(model, out, *flags),
            env=environment() | variables,
            capture_output=True,
            text=True,
        )
        assert run.returncode > 0
        return run.stderr

    assert "invalid choice" in error(tmp_path, "--kind=eagle")
    assert "would be overwritten" in error(model, "--kind=mtp")
    assert "TANDEM_PYTHON" in error(tmp_path, "--kind=mtp", TANDEM_PYTHON="/no/python")
    bare = tmp_path / "bare"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    assert "pip install torch" in error(
        tmp_path, "--kind=mtp", TANDEM_PYTHON=str(bare / "bin/python")
    )


def test_prompts_are_read_as_people_save_them(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPO / "src/trainer")
    from prompts import read_prompts

    def read(name, data):
        (tmp_path / name).write_bytes(data)
        return [prompt["messages"] for prompt in read_prompts(tmp_path / name)]

    expected = [[{"role": "user", "content": text}] for text in ("é", "b")]
    assert read("a.txt", "\ufeffé\r\n\r\nb".encode()) == expected
    answered = {"messages": [*expected[1], {"role": "assistant", "content": "c"}]}
    assert read("a.jsonl", f'{{"prompt": "é"}}\n{json.dumps(answered)}\n'.encode()) == expected
    for name, data, message in [
        ("a.txt", "é".encode("utf-16"), "not in UTF-8"),
        ("a.jsonl", b'{"prompt": "a"}\n[]', "line 2"),
    ]:
        with pytest.raises(SystemExit, match=message):
            read(name, data)


@needs_torch
@pytest.mark.parametrize(("kind", "least"), [("medusa", 0.2), ("eagle3", 0.9), ("mtp", 0.9)])
def test_a_trained_drafter_is_served_as_well_as_it_was_measured(kind, least, model, tmp_path):
    (tmp_path / "prompts.txt").write_text("\n".join(letters(300)))
    flags = [
        f"--kind={kind}",
        f"--prompts={tmp_path}/prompts.txt",
        "--reply-tokens=40",
        "--epochs=25",
    ]
    run = subprocess.run(
        command(model, tmp_path / "out", *flags), env=environment(), capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    measured = [float(each) / 100 for each in re.findall(r"([\d.]+)%", run.stdout)]
    assert measured[0] > least
    with serve(
        model, "--drafter", str(tmp_path / "out"), "--speculate=3", "--draft-width=1"
    ) as server:
        for text in letters(320)[300:]:
            server.post("/v1/completions", {"prompt": text, "max_tokens": 40, "temperature": 0})
        metrics = server.metrics()
    served = (
        metrics[f"tandem_draft_accepted_total:{kind}"]
        / metrics[f"tandem_draft_tokens_total:{kind}"]
    )
    assert served > np.cumprod(measured).mean() - 0.15


@needs_torch
def test_training_goes_on_after_an_interruption(model, tmp_path):
    (tmp_path / "prompts.txt").write_text("\n".join(letters(50)))
    words = command(
        model, tmp_path / "out", "--kind=mtp", f"--prompts={tmp_path}/prompts.txt", "--epochs=5000"
    )
    for sign in ("step ", "going on from step "):
        with subprocess.Popen(words, env=environment(), stdout=subprocess.PIPE, text=True) as run:
            assert any(line.startswith(sign) for line in run.stdout)
            run.send_signal(signal.SIGKILL)
