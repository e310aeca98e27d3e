"""`tandem chat`, `tandem bench`, flags, and the script behind `make run`."""

import json
import os
import pty
import re
import signal
import subprocess

import pytest
from program import REAL_MODEL, REPO, TANDEM, TINY_MODELS, tandem

TINY = TINY_MODELS / "llama"
GOLDEN = json.loads((REPO / "tests/fixtures/goldens/smollm2.json").read_text())[0]


def test_chat_answers_piped_input_once():
    flags = ["--precision", "f32", "--temperature", "0", "--max-tokens", "64"]
    result = tandem("chat", REAL_MODEL, *flags, stdin=GOLDEN["messages"][0]["content"] + "\n")
    assert (result.returncode, result.stdout) == (0, GOLDEN["text"] + "\n")
    assert re.search(r"\[\d+ tokens at [\d.]+ a second", result.stderr)


def test_chat_in_a_terminal_remembers_and_survives_ctrl_c():
    keyboard, terminal = pty.openpty()
    command = [TANDEM, "chat", REAL_MODEL, "--temperature", "0"]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as chat:

        def read_until(end):
            text = b""
            while not text.endswith(end):
                byte = chat.stdout.read(1)
                assert byte, text
                text += byte
            return text.decode()

        try:
            read_until(b"\n> ")
            os.write(keyboard, b"My dog is called Biscuit. Write a very long story about him.\n")
            read_until(b" ")
            chat.send_signal(signal.SIGINT)
            read_until(b"\n> ")
            os.write(keyboard, b"Write another very long story about my dog, by his name.\n")
            read_until(b"Biscuit")
            chat.send_signal(signal.SIGINT)
            read_until(b"\n> ")
            os.write(keyboard, b"/exit\n")
            assert chat.wait(timeout=60) == 0
        finally:
            chat.kill()
            os.close(keyboard)
            os.close(terminal)


def test_bench_reports_speeds_beside_limits():
    report = json.loads(tandem("bench", TINY, "--json", "--threads", "3", "--isa", "scalar").stdout)
    assert (report["isa"], report["threads"], report["precision"]) == ("scalar", 3, "int8")
    rates = [value for key, value in report.items() if key.endswith("_per_second")]
    assert len(rates) == 8
    assert all(rate > 0 for rate in rates)
    assert "of memory's" in tandem("bench", TINY, "--repeats", "1").stdout


def test_bench_prints_a_row_for_each_number_of_threads():
    command = ["bench", TINY, "--threads", "1,3", "--repeats", "1", "--prompt-tokens", "8"]
    report = json.loads(tandem(*command, "--json").stdout)
    assert [(row["threads"], row["streams"]) for row in report["scaling"]] == [(1, 16), (3, 16)]
    assert all(0 < row["serial_share"] < 1 for row in report["scaling"])
    table = tandem(*command).stdout
    for fact in ["version", "model", "precision", "processor", "isa"]:
        assert report[fact] in table
    head, _, first, second = (line for line in table.splitlines() if line.startswith("|"))
    assert "16 streams" in head
    assert first.count("1.00x") == 3
    assert second.split()[1] == "3"


@pytest.mark.parametrize(
    ("flags", "streams", "remedy"),
    [
        ([], 300, None),
        (["--max-batch-size", "7"], 7, "--max-batch-size"),
        (["--kv-cache-tokens", "800"], 10, "--kv-cache-tokens"),
    ],
)
def test_bench_reports_the_streams_that_ran(flags, streams, remedy):
    brief = ["--repeats", "1", "--prompt-tokens", "8", "--output-tokens", "4"]
    result = tandem("bench", TINY, "--json", "--streams", "300", *brief, *flags)
    assert json.loads(result.stdout)["streams"] == streams
    assert (f"Raise {remedy}" in result.stderr) == (remedy is not None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage"),
        (["serve"], "MODEL is required"),
        (["serve", TINY, "--precision", "int3"], "--precision"),
        (["serve", TINY, "--threads", "0"], "--threads"),
        (["serve", TINY, "--api-key", ""], "the key is empty"),
        (["serve", TINY, "--chat-template", "lost.jinja"], "lost.jinja"),
        (["serve", TINY, "--port", "0", "--max-total-tokens", "2000"], "1024 positions"),
        (["plan", TINY, "--rope-original-length", "64"], "is for YaRN"),
        (["chat", TINY], "standard input is empty"),
        (["bench", TINY, "--prompt-tokens", "2000"], "Lower --prompt-tokens"),
        (["bench", TINY, "--threads", "1,,2"], "'' is not a number from 1 to 1024"),
        (["bench", TINY, "--threads", "1,2,"], "'' is not a number"),
        (["bench", TINY, "--threads", "1-4"], "'1-4' is not a number"),
        (["bench", TINY, "--threads", "2,0"], "'0' is not a number"),
        (["bench", TINY, "--threads", "2,4,2"], "2 is listed twice"),
        (["serve", TINY, "--threads", "1,2"], "--threads"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    result = tandem(*arguments)
    assert result.returncode > 0
    assert message in result.stderr


def test_make_run_moves_on_to_a_model_that_fits_and_can_be_had(tmp_path):
    config = json.loads((TINY / "config.json").read_text())
    huge = {"hidden_size": 2**18, "intermediate_size": 2**23}
    (tmp_path / "config.json").write_text(json.dumps(config | huge))
    models = [tmp_path, tmp_path / "lost", TINY]
    command = [REPO / "tools/serve_first.sh", *models, "--", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as script:
        try:
            assert any("listening on" in line for line in script.stderr)
        finally:
            script.terminate()
        assert script.wait(timeout=60) == 0
