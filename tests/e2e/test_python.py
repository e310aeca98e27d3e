"""The Python package, against OpenAI's client on a server of its own and against the goldens."""

import gc
import json
import logging
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import requests
from mock_hub import REPO_ID, MockHub
from program import GOLDENS, REPO, TANDEM, TINY_ADAPTERS, TINY_MODELS
from tandem import LLM, PoolingParams, PromptError, SamplingParams, ServerError
from tandem._environment import TGI_VARIABLES
from tandem.sampling_params import StructuredOutputsParams
from tokenizers import Tokenizer

MODEL = TINY_MODELS / "llama"
ENCODERS = REPO / "tests" / "fixtures" / "encoders"
TOKENIZER = Tokenizer.from_file(str(MODEL / "tokenizer.json"))
PROMPT = "The river rose"
GREEDY = SamplingParams(temperature=0, ignore_eos=True)
MESSAGES = [{"role": "user", "content": "Was there a flood?"}]


@pytest.fixture(scope="module", autouse=True)
def built_program():
    with pytest.MonkeyPatch.context() as env:
        env.setenv("TANDEM_PROGRAM", str(TANDEM))
        env.setenv("PYTHONPATH", str(REPO / "python"))
        yield


@pytest.fixture(scope="module")
def llm(built_program):
    options = {"gpu_memory_utilization": 0.5, "enforce_eager": True, "kv_cache_dtype": "auto"}
    with LLM(MODEL, max_model_len=256, threads=1, **options) as llm:
        yield llm


def pid_of(llm):
    return llm._server._process.pid


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def metric(port, series):
    text = requests.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text
    return float(re.search(rf"^{re.escape(series)} (\S+)", text, re.MULTILINE)[1])


def start_script(body):
    """Runs Python in a session of its own, with `llm` loaded. Gives the server's pid and port."""
    opening = (
        "import os, sys, tandem\n"
        f"llm = tandem.LLM({str(MODEL)!r}, threads=1, max_num_seqs=4)\n"
        "print(llm._server._process.pid, llm._server.port, flush=True)\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script = subprocess.Popen(
        [sys.executable, "-c", opening + body], start_new_session=True, **pipes
    )
    return script, *map(int, script.stdout.readline().split())


def ids_of(tokens):
    return [int(token.removeprefix("token_id:")) for token in tokens]


def served(server, prompt, **fields):
    extra = {"return_tokens_as_token_ids": True, "logprobs": 0, **fields}
    return server.client().completions.create(model="tiny", prompt=prompt, extra_body=extra).choices


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0},
        {"seed": 1, "n": 3, "temperature": 0.8, "top_p": 0.9, "top_k": 30, "min_p": 0.01},
        {"seed": 2, "presence_penalty": 1, "frequency_penalty": 0.5, "repetition_penalty": 1.5},
        {"seed": 3, "logit_bias": {2: 100}, "min_tokens": 5, "max_tokens": 40},
        {"seed": 4, "logit_bias": {1: 9}, "skip_special_tokens": False, "ignore_eos": True},
    ],
)
def test_generate_gives_what_the_server_does(llm, tiny_server, fields):
    (result,) = llm.generate(PROMPT, SamplingParams(**fields))
    assert (result.prompt, result.prompt_token_ids) == (PROMPT, TOKENIZER.encode(PROMPT).ids)
    assert [(o.index, o.text, o.token_ids, o.finish_reason) for o in result.outputs] == [
        (c.index, c.text, ids_of(c.logprobs.tokens), c.finish_reason)
        for c in served(tiny_server, PROMPT, **fields)
    ]
    assert result.prompt_logprobs is result.outputs[0].logprobs is None


def test_logprobs_have_ranks_and_spellings(llm, tiny_server):
    params = SamplingParams(seed=5, temperature=2, logprobs=2, prompt_logprobs=4)
    (result,) = llm.generate(PROMPT, params)
    (output,), (expected,) = (
        result.outputs,
        served(tiny_server, PROMPT, seed=5, temperature=2, logprobs=2),
    )
    assert output.text == expected.text
    assert output.cumulative_logprob == sum(expected.logprobs.token_logprobs)
    for position, top in zip(output.logprobs, expected.logprobs.top_logprobs, strict=True):
        assert {f"token_id:{token}": each.logprob for token, each in position.items()} == top
        best_first = sorted(position.values(), key=lambda each: -each.logprob)
        assert [each.rank for each in best_first] in ([1, 2], [1, 2, None])
        for token, each in position.items():
            assert each.decoded_token == TOKENIZER.decode([token], skip_special_tokens=False)
    assert {len(position) for position in result.prompt_logprobs[1:]} <= {4, 5}


def test_prompt_logprobs_match_transformers_with_and_without_an_adapter():
    goldens = [
        json.loads((GOLDENS / f"{name}.json").read_text()) for name in ("llama", "llama_all")
    ]
    prompts = [{"prompt_token_ids": np.array(golden["tokens"])} for golden in goldens]
    with LLM(MODEL, dtype="float32", threads=1, lora={"all": TINY_ADAPTERS / "llama/all"}) as llm:
        params = SamplingParams(prompt_logprobs=0, max_tokens=1)
        results = llm.generate(prompts, params, lora_request=[None, "all"])
    for result, golden in zip(results, goldens, strict=True):
        first, *rest = result.prompt_logprobs
        assert first is result.prompt is None
        found = [
            each[token].logprob for each, token in zip(rest, golden["tokens"][1:], strict=True)
        ]
        np.testing.assert_allclose(found, golden["next_token_logprobs"], atol=1e-3)


def test_stop_reason_says_what_ended_the_output(llm):
    letters = StructuredOutputsParams(regex="abcdef")
    by_string, kept, by_eos, by_token = (
        result.outputs[0]
        for result in llm.generate(
            [PROMPT] * 4,
            [
                SamplingParams(structured_outputs=letters, stop=["x", "f", "cd"]),
                SamplingParams(
                    structured_outputs=letters, stop="cd", include_stop_str_in_output=True
                ),
                SamplingParams(structured_outputs=letters, stop="x"),
                SamplingParams(logit_bias={77: 100}, stop_token_ids=[77]),
            ],
        )
    )
    assert (by_string.text, by_string.stop_reason) == ("ab", "cd")
    assert (kept.text, kept.stop_reason) == ("abcd", "cd")
    assert (by_eos.text, by_eos.finish_reason, by_eos.stop_reason) == ("abcdef", "stop", None)
    assert (by_token.token_ids, by_token.stop_reason) == ([77], 77)


def test_chat_gives_what_the_chat_route_does(llm, tiny_server):
    conversations = [MESSAGES, [{"role": "system", "content": "Be brief."}, *MESSAGES]]
    results = llm.chat(conversations, SamplingParams(seed=7))
    for messages, result in zip(conversations, results, strict=True):
        reply = tiny_server.client().chat.completions.create(
            model="tiny", messages=messages, seed=7, max_tokens=16
        )
        assert result.outputs[0].text == reply.choices[0].message.content
        assert len(result.prompt_token_ids) == reply.usage.prompt_tokens
    (alone,) = llm.chat(MESSAGES, SamplingParams(seed=7))
    assert alone.outputs == results[0].outputs
    assert alone.prompt == "<|im_start|>user\nWas there a flood?<|im_end|>\n<|im_start|>assistant\n"


def test_tools_and_variables_reach_the_template(tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(
        "{{ mood }} {% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
        "{% for message in messages %}{{ message.content }}{% endfor %}"
    )
    tools = [{"type": "function", "function": {"name": "gauge", "parameters": {"type": "object"}}}]
    with LLM(MODEL, threads=1, chat_template=template) as llm:
        (result,) = llm.chat(MESSAGES, tools=tools, chat_template_kwargs={"mood": "calm"})
    assert result.prompt == "calm gauge Was there a flood?"


def test_the_checkpoints_settings_hold_only_without_sampling_params(llm, tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "model")
    (folder / "generation_config.json").write_text('{"eos_token_id": 2, "top_k": 1}')
    with LLM(folder, threads=1) as narrow:
        (unset,), (given,) = (
            narrow.generate(PROMPT),
            narrow.generate(PROMPT, SamplingParams(seed=1)),
        )
    assert unset.outputs == llm.generate(PROMPT, SamplingParams(temperature=0))[0].outputs
    assert given.outputs == llm.generate(PROMPT, SamplingParams(seed=1))[0].outputs != unset.outputs


def test_a_seed_repeats_a_whole_run_whatever_the_limits():
    runs = []
    # Under the second limits, the server turns many requests away at first.
    for options in ({}, {"max_concurrent_requests": 4, "max_num_seqs": 2}, {"seed": 1}):
        with LLM(MODEL, threads=1, **options) as llm:
            results = llm.generate([PROMPT] * 6, [SamplingParams(n=n) for n in (1, 3, 3, 1, 3, 3)])
            runs.append([tuple(output.token_ids) for each in results for output in each.outputs])
    assert runs[0] == runs[1] != runs[2]
    assert len(set(runs[0])) == 14


def test_many_prompts_from_two_threads_come_back_in_order(llm, tiny_server, capfd):
    prompts = [[3 + i % 300, 3 + i // 300] for i in range(1000)]
    expected = [
        ids_of(choice.logprobs.tokens)
        for half in (prompts[:500], prompts[500:])
        for choice in served(tiny_server, half, temperature=0, max_tokens=2)
    ]
    inputs = [{"prompt_token_ids": ids} for ids in prompts]
    params = SamplingParams(temperature=0, max_tokens=2)
    with ThreadPoolExecutor() as pool:
        few = pool.submit(llm.generate, inputs[:100], params, use_tqdm=False)
        results = llm.generate(inputs, params)
    assert [result.outputs[0].token_ids for result in results] == expected
    assert [result.outputs[0].token_ids for result in few.result()] == expected[:100]
    assert all("/1000 prompts" in line for line in capfd.readouterr().err.splitlines())
    assert llm.generate([]) == []


@pytest.mark.parametrize(
    ("prompt", "params", "cause"),
    [
        ({"prompt_token_ids": [9] * 600}, GREEDY, "600 tokens.*255"),
        ({"prompt_token_ids": [10**6]}, GREEDY, "1000000"),
        ({"prompt": "a", "multi_modal_data": {}}, GREEDY, "multi_modal_data"),
        (7, GREEDY, "not int"),
        pytest.param("a" * (17 << 20), GREEDY, "16777216", id="too large a body"),
        ("a", SamplingParams(temperature=7), "temperature"),
        ("a", SamplingParams(top_p=float("nan")), "JSON"),
        ("a", SamplingParams(logprobs=-1), "logprobs"),
    ],
)
def test_a_bad_prompt_is_named(llm, prompt, params, cause):
    with pytest.raises(PromptError, match=f"^prompt 2: .*{cause}") as error:
        llm.generate(["a", "b", prompt, "c"], [GREEDY, GREEDY, params, GREEDY])
    assert error.value.index == 2
    assert len(llm.generate("a", GREEDY)[0].outputs[0].token_ids) == 16


def test_bad_arguments_are_refused(llm):
    for call, kind, message in [
        (lambda: LLM(MODEL, max_modle_len=9), TypeError, "Did you mean max_model_len"),
        (lambda: LLM(MODEL, host="localhost"), TypeError, "private"),
        (lambda: LLM(MODEL, kv_cache_dtype="fp8"), ValueError, "kv_cache_type"),
        (lambda: LLM(MODEL, tokenizer="other"), ValueError, "model's own"),
        (lambda: LLM(MODEL, revision=""), ValueError, "revision"),
        (lambda: LLM(MODEL, max_num_seqs=1, max_batch_size=2), TypeError, "only one"),
        (lambda: LLM(MODEL, precision="int3"), ServerError, "int3"),
        (lambda: LLM(MODEL / "absent"), ServerError, "^cannot open the folder .*absent"),
        (lambda: SamplingParams(bad_words=["a"]), TypeError, "bad_words"),
        (lambda: llm.generate(["a", "b"], [GREEDY]), ValueError, "1 entries for 2"),
        (lambda: llm.generate("a", {"n": 2}), TypeError, "SamplingParams"),
        (lambda: llm.generate("a", lora_request="sql"), ValueError, "loaded adapter"),
        (lambda: llm.chat([MESSAGES, [{"role": "user"}]]), PromptError, "prompt 1: .*content"),
        (lambda: llm.embed("a"), ValueError, "cannot embed"),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_embed_matches_sentence_transformers():
    goldens = json.loads((ENCODERS / "goldens.json").read_text())
    texts, expected = goldens["texts"], goldens["vectors"]["bert"]
    with LLM(ENCODERS / "bert", runner="pooling", precision="f32", threads=1) as llm:
        params = [PoolingParams()] * (5 * len(texts)) + [PoolingParams(prompt_name="query")]
        *plain, query = llm.embed(
            texts * 5 + texts[:1], pooling_params=params, truncate_prompt_tokens=-1
        )
        found = [each.outputs.embedding for each in plain]
        np.testing.assert_allclose(found, expected["plain"] * 5, atol=1e-4)
        np.testing.assert_allclose([query.outputs.embedding], expected["query"], atol=1e-4)
        with pytest.raises(PromptError, match="^prompt 40: .*280"):
            llm.embed(["a"] * 40 + [texts[-1], "a"])


def test_the_server_is_private_whatever_the_environment(monkeypatch, tmp_path):
    (tmp_path / "--help").symlink_to(MODEL)
    monkeypatch.chdir(tmp_path)
    with pytest.MonkeyPatch.context() as env:
        for name in [*TGI_VARIABLES, "TANDEM_API_KEY"]:
            env.setenv(name, "nonsense")
        env.setenv("http_proxy", "nonsense://")
        env.setenv("no_proxy", "")
        llm = LLM("--help", threads=1)
        assert len(llm.generate("a", GREEDY)[0].outputs[0].token_ids) == 16
    with llm:
        assert llm._server.api_key not in Path(f"/proc/{pid_of(llm)}/cmdline").read_text()
        url = f"http://127.0.0.1:{llm._server.port}/v1/completions"
        reply = requests.post(url, json={"prompt": "a"}, headers={"x-api-key": "nonsense"})
        assert reply.status_code == 401


def test_every_variable_of_tgi_is_kept_from_the_server():
    source = (REPO / "src" / "cli" / "tgi_flags.cc").read_text()
    tables = "".join(re.findall(r"^constexpr .*\[\] = \{(?s:.*?)\};", source, re.MULTILINE))
    flags = {flag.upper().replace("-", "_") for flag in re.findall(r'"--([a-z-]+)"', tables)}
    assert flags | set(re.findall(r'"([A-Z_]{4,})"', source)) - {"MODEL", "HF_HUB_CACHE"} == (
        TGI_VARIABLES - {"API_KEY"}
    )


def test_downloads_and_warnings_reach_the_user(monkeypatch, tmp_path, capfd, caplog):
    files = {path.name: path.read_bytes() for path in MODEL.iterdir()}
    files["tokenizer.json"] += b" " * (1 << 20)  # smaller files are fetched in silence
    hub = MockHub()
    hub.publish(files)
    hub.token = "hf_secret"
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    try:
        options = {"download_dir": tmp_path, "hf_token": hub.token, "dtype": "half"}
        with caplog.at_level(logging.INFO), LLM(REPO_ID, threads=1, **options) as llm:
            llm.generate("a", use_tqdm=False)
    finally:
        hub.close()
    assert "downloading tokenizer.json" in capfd.readouterr().err
    assert re.search("WARNING .*float16 is taken as .*bf16", caplog.text)
    assert "route=" not in caplog.text


def test_the_server_ends_with_its_llm():
    with LLM(MODEL, threads=1) as closed:
        assert is_running(pid_of(closed))
    assert not is_running(pid_of(closed))
    with pytest.raises(ServerError, match="closed"):
        closed.generate("a")

    with ThreadPoolExecutor() as pool:  # the thread that starts it may end
        dropped = pool.submit(LLM, MODEL, threads=1).result()
    pid = pid_of(dropped)
    assert dropped.generate("a")[0].finished
    del dropped
    gc.collect()
    assert not is_running(pid)


def test_a_connection_that_was_closed_between_requests_is_replaced(llm, monkeypatch):
    expected = llm.chat(MESSAGES, GREEDY)[0].outputs
    send = HTTPConnection.request

    def send_after_silence(connection, *arguments):
        if connection.sock:
            connection.sock.shutdown(socket.SHUT_RDWR)
        send(connection, *arguments)

    monkeypatch.setattr(HTTPConnection, "request", send_after_silence)
    assert llm.chat(MESSAGES, GREEDY)[0].outputs == expected


def test_a_server_that_dies_is_reported():
    with LLM(MODEL, threads=1) as llm:
        os.kill(pid_of(llm), signal.SIGKILL)
        with pytest.raises(ServerError, match="signal 9"):
            llm.generate("a")


def test_the_server_ends_when_python_is_killed():
    script, pid, _ = start_script("input()")
    with script:
        assert is_running(pid)
        script.kill()
    wait_until(lambda: not is_running(pid))


def test_the_server_outlives_ctrl_c_and_a_forked_child_but_not_python():
    script, pid, port = start_script(
        """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
count = lambda: print(len(llm.generate("a", tandem.SamplingParams(min_tokens=16))), flush=True)
try:
    llm.generate(["a"] * 100, tandem.SamplingParams(n=100, max_tokens=None, ignore_eos=True))
except KeyboardInterrupt:
    input()
if os.fork() == 0:
    count()
    sys.exit()
os.wait()
count()
"""
    )
    try:
        wait_until(lambda: metric(port, "tgi_queue_size") > 0)
        os.killpg(script.pid, signal.SIGINT)
        wait_until(lambda: metric(port, 'tgi_request_failure{err="dropped"}') > 0)
        wait_until(lambda: metric(port, "tgi_batch_current_size") == 0)
        assert script.communicate("\n", timeout=60)[0].split() == ["1", "1"]
    finally:
        script.kill()
    assert script.returncode == 0
    assert not is_running(pid)


def test_the_command_becomes_the_program(monkeypatch, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "tandem", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert run("--version").stdout == subprocess.check_output([TANDEM, "--version"], text=True)
    monkeypatch.delenv("TANDEM_PYTHON", raising=False)
    monkeypatch.setenv("TANDEM_PROGRAM", "/bin/sh")
    shown = run("-c", "echo $TANDEM_PYTHON; grep SigIgn /proc/$$/status").stdout.split()
    assert shown[0] == sys.executable
    assert int(shown[2], 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1) == 0
    monkeypatch.setenv("TANDEM_PROGRAM", str(tmp_path / "absent"))
    assert run().stderr.startswith("error: TANDEM_PROGRAM names")
