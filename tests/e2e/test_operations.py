"""What an operator meets: flags, metrics, logs, signals, and faults at the start."""

import json
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
import requests
from program import REAL_MODEL, TINY_MODELS, launch, refusal, serve

TINY = TINY_MODELS / "llama"
ENDLESS = {"prompt": "Hi", "ignore_eos": True, "temperature": 0}

TGI_SERIES = [
    "request_count",
    "request_success",
    *(f"request_failure:{why}" for why in ["validation", "overloaded", "dropped", "template"]),
    *(f"batch_inference_{what}:decode" for what in ["count", "success", "failure"]),
    "batch_concat:chunking",
    "queue_size",
    "batch_current_size",
    "batch_current_max_tokens",
    "batch_max_total_tokens",
    "request_duration_sum",
    *(f"request_{part}_duration_sum" for part in ["validation", "queue", "inference"]),
    "request_mean_time_per_token_duration_sum",
    *(f"request_{what}_sum" for what in ["input_length", "generated_tokens", "max_new_tokens"]),
    "request_skipped_tokens_sum",
    "batch_next_size_sum",
    *(f"batch_{part}_duration_sum:prefill" for part in ["inference", "forward", "decode"]),
    *(f"batch_{part}_duration_sum:decode" for part in ["filter", "concat"]),
]


def test_metrics_and_the_log_count_requests_and_hold_none_of_their_text():
    with serve(TINY, "--json-output", "--kv-cache-tokens", "512", "--speculate", "off") as server:
        for _ in range(2):
            server.post("/v1/completions", ENDLESS | {"prompt": [9] * 40, "max_tokens": 5})
        server.post("/generate", {"inputs": "a secret", "parameters": {"adapter_id": "secret"}})
        metrics = server.wait_for_metrics(tgi_batch_current_size=0)
        server.wait_for_log('"validation".*\n')
        lines = [json.loads(line) for line in server.log.splitlines()]
        assert "secret" not in server.log

    assert {f"tgi_{name}" for name in TGI_SERIES} <= metrics.keys()
    expected = {
        "tgi_request_count": 3,
        "tgi_request_success": 2,
        "tgi_request_failure:validation": 1,
        "tgi_request_input_length_sum": 80,
        "tgi_request_generated_tokens_sum": 10,
        "tgi_batch_inference_count:prefill": 2,
        "tgi_batch_inference_count:decode": 8,
        "tandem_time_to_first_token_seconds_count": 2,
        "tandem_inter_token_seconds_count": 8,
        "tandem_prefix_cache_hit_tokens_total": 32,
        "tandem_kv_cache_used_tokens": 0,
        "tandem_kv_cache_reusable_tokens": 32,
        "tandem_kv_cache_capacity_tokens": 512,
        "tandem_preemptions_total": 0,
    }
    assert {name: metrics[name] for name in expected} == expected

    keys = ["route", "outcome", "prompt_tokens", "cached_tokens", "generated_tokens"]
    assert [[line[key] for key in keys] for line in lines if line["message"] == "request"] == [
        ["/v1/completions", "success", 40, 0, 5],
        ["/v1/completions", "success", 40, 32, 5],
        ["/generate", "validation", 0, 0, 0],
    ]


def test_each_request_has_one_line_with_its_id_status_and_reason():
    with serve(TINY, "--json-output", "--api-key", "a", "--api-key", "b") as server:

        def post(body, **headers):
            return server.post(
                "/v1/completions", body, headers={"Authorization": "Bearer b"} | headers
            )

        brief = {"prompt": "Hi", "max_tokens": 1}
        server.get("/health")
        expected = [
            (post(brief), None),
            (post(brief | {"stream": True}, **{"X-Request-Id": "mine-1"}), None),
            (server.get("/v1/models"), None),
            (server.get("/nowhere"), "there is no route /nowhere"),
            (server.get("/generate"), "takes POST"),
            (post(brief, Authorization="Bearer secret"), "the API key is missing or wrong"),
            (post(brief, Origin="null"), "--cors-allow-origin"),
            (post(brief | {"temperature": 7}), "'temperature' must be a number from 0 to 2"),
            (post(brief | {"adapter_id": "secret"}), "'adapter_id' names..."),
            (post({"prompt": [9] * 2000}), "the prompt has 2000 tokens"),
        ]
        server.wait_for_log("2000 tokens.*\n")
        log = server.log
    lines = [line for line in map(json.loads, log.splitlines()) if "id" in line]
    assert len(lines) == len(expected) and "secret" not in log and "loading 3 layers" in log
    by_id = {line["id"]: line for line in lines}
    for reply, reason in expected:
        line = by_id[reply.headers["X-Request-Id"]]
        assert line["status"] == reply.status_code
        assert reason in line["reason"] if reason else "reason" not in line
    assert "mine-1" in by_id and lines[0]["reply_id"] == expected[0][0].json()["id"]


def test_polls_are_logged_on_request_and_so_is_a_client_that_leaves():
    with serve(REAL_MODEL, "--log-polls") as server:
        body = json.dumps(ENDLESS | {"max_tokens": 8000})
        with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
            connection.request("POST", "/v1/completions", body)
            server.wait_for_metrics(tgi_batch_current_size=1)
        server.wait_for_log('outcome=dropped .* status=499 .* reason="the client has left"')
        server.wait_for_metrics(tgi_batch_current_size=0)
        server.wait_for_log("http route=/metrics .* status=200")


def test_tgis_flags_and_variables():
    env = {
        "MODEL_ID": str(TINY),
        "MAX_TOTAL_TOKENS": "200",
        "MAX_BEST_OF": "9",
        "HOSTNAME": "3f2a9c81d7e4",
        "NUM_SHARD": "1",
        "JSON_OUTPUT": "false",
        "CUDA_GRAPHS": "0",
        "ATTENTION": "paged",
        "MAX_INPUT_TOKENS": "5",
    }
    flags = ["--max-input-length", "20", "--max-best-of", "3", "--dtype", "bfloat16"]
    with serve(None, *flags, "--max-concurrent-requests", "7", env=env) as server:
        assert server.url.startswith("http://127.0.0.1:")
        assert "bf16 weights" in server.log and "--cuda-graphs has no effect" in server.log
        assert "ATTENTION has no effect" in server.log
        info = server.get("/info").json()
        keys = ["max_total_tokens", "max_input_tokens", "max_best_of", "max_concurrent_requests"]
        assert [info[key] for key in keys] == [200, 20, 3, 7]
        assert server.post("/v1/completions", {"prompt": [9] * 20}).status_code == 200
        assert server.post("/v1/completions", {"prompt": [9] * 21}).status_code == 400


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--kv-cache-dtype", "fp8"), ("--quantize", "exl2"), ("--watermark-gamma", "0.5")],
)
def test_what_tandem_lacks_is_refused_by_name(flag, value):
    assert f"{flag} {value} is not supported" in refusal(TINY, flag, value)
    variable = flag[2:].upper().replace("-", "_")
    assert f"{flag} {value} is not supported" in refusal(TINY, env={variable: value})


def test_tgis_shards_are_tensor_parallel_ranks(tiny_server):
    body = {"prompt": "one two", "max_tokens": 8, "temperature": 0, "logprobs": 0}
    with serve(TINY, "--sharded", "true", env={"NUM_SHARD": "2"}) as server:
        assert len(server.get("/info").json()["ranks"]) == 2
        replies = [each.post("/v1/completions", body).json() for each in (server, tiny_server)]
    assert replies[0]["choices"] == replies[1]["choices"]
    assert "Give --num-shard too" in refusal(TINY, env={"SHARDED": "true"})


def test_a_bad_variable_is_not_ignored():
    assert "MAX_TOTAL_TOKENS" in refusal(TINY, env={"MAX_TOTAL_TOKENS": "0"})


@pytest.mark.parametrize("source", ["TANDEM_API_KEY", "API_KEY", "file"])
def test_the_key_can_stay_off_the_command_line(source, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfk3y\r\n")
    flags = ["--api-key-file", str(tmp_path / "key")] if source == "file" else []
    with serve(TINY, *flags, env={source: "k3y"}) as server:
        assert server.post("/tokenize", {"inputs": "a"}).status_code == 401
        assert server.post("/tokenize", {"inputs": "a"}, headers={"Authorization": "Bearer k3y"}).ok
        assert "k3y" not in server.log


@pytest.mark.parametrize("closed", [False, True])
def test_a_log_that_nobody_reads_stops_nothing(closed):
    with launch(TINY, stderr=subprocess.PIPE) as server, requests.Session() as session:
        url = next(line for line in server.process.stderr if b"listening" in line).split()[-1]
        if closed:
            server.process.stderr.close()
        for _ in range(1000):
            assert session.post(url + b"/tokenize", json={"inputs": "a"}, timeout=60).ok
        server.process.terminate()
        assert server.process.wait(timeout=60) == 0


def test_generation_config_is_used_or_named(tmp_path):
    shutil.copytree(TINY, tmp_path, dirs_exist_ok=True)
    settings = {"typical_p": 0.2, "presence_penalty": 2, "frequency_penalty": 1}
    config = settings | {"suppress_tokens": [1], "num_beams": 1, "min_length": 0}
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    with serve(tmp_path) as server:

        def text(**fields):
            body = {"prompt": "Hi", "seed": 1, "ignore_eos": True, "max_tokens": 64, **fields}
            return server.post("/v1/completions", body).json()["choices"][0]["text"]

        assert text() == text(**settings) != text(typical_p=1)
        assert re.findall(r"(\w+) is not supported", server.log) == ["suppress_tokens"]


def open_stream(server, tokens):
    body = ENDLESS | {"max_tokens": tokens, "stream": True}

    def read():
        with server.post("/v1/completions", body, stream=True) as response:
            yield from filter(None, response.iter_lines())

    events = read()
    next(events)
    return events


def test_sigterm_finishes_open_requests_and_takes_no_new_ones():
    with launch(REAL_MODEL) as server:
        endless, short = open_stream(server, 8000), open_stream(server, 50)
        server.process.terminate()
        server.wait_for_log("draining")
        assert [server.get(path).status_code for path in ["/health", "/live"]] == [503, 200]
        assert server.post("/generate", {"inputs": "a"}).status_code == 503
        *_, last, done = short
        assert b'"length"' in last and done == b"data: [DONE]"
        endless.close()
        assert server.process.wait(timeout=60) == 0


@pytest.mark.parametrize(
    ("number", "flags"),
    [(signal.SIGTERM, ["--graceful-termination-timeout", "0"]), (signal.SIGINT, [])],
)
def test_a_request_that_is_cut_short_is_told(number, flags):
    with launch(REAL_MODEL, *flags) as server, ThreadPoolExecutor() as pool:
        reply = pool.submit(server.post, "/v1/completions", ENDLESS | {"max_tokens": 8000})
        server.wait_for_metrics(tgi_batch_current_size=1)
        server.process.send_signal(number)
        assert reply.result().status_code == 503
        assert server.process.wait(timeout=60) == 0


def test_a_short_prompt_and_a_stream_pass_a_long_prompt_which_stays_cached(real_server):
    long_one = ENDLESS | {"prompt": "moss " * 6000, "max_tokens": 1, "stream": True}
    stream = open_stream(real_server, 8000)
    with real_server.post("/v1/completions", long_one, stream=True):
        before = real_server.wait_for_metrics(tgi_batch_current_size=2)
        assert real_server.post("/v1/completions", ENDLESS | {"max_tokens": 5}).ok
        assert real_server.get("/health").ok
        after = real_server.wait_for_metrics(tgi_batch_current_size=2)
        read = after["tandem_step_prefill_tokens_sum"] - before["tandem_step_prefill_tokens_sum"]
        assert 16 < read < 6000
        assert after["tgi_batch_concat:chunking"] >= before["tgi_batch_concat:chunking"] + 5
    stream.close()
    real_server.wait_for_metrics(tgi_batch_current_size=0, tandem_kv_cache_used_tokens=0)
    retry = real_server.post("/v1/completions", ENDLESS | {"prompt": "moss " * 40}).json()
    assert retry["usage"]["prompt_tokens_details"]["cached_tokens"] >= 16


def enlarge(config):
    return json.dumps(
        json.loads(config) | {"intermediate_size": 2**23, "hidden_size": 2**18}
    ).encode()


@pytest.mark.parametrize(
    ("name", "spoil", "cause", "remedy"),
    [
        ("model.safetensors", lambda data: data[:-9], "model.safetensors", "again"),
        ("model.safetensors", lambda data: data[:20], "model.safetensors", "again"),
        (
            "model.safetensors",
            lambda data: data[:8] + b"?" + data[9:],
            "model.safetensors",
            "again",
        ),
        ("config.json", lambda data: data[:99], "config.json is not valid JSON", "again"),
        ("config.json", lambda data: data.replace(b"vocab_size", b"v"), "lacks vocab_size", "Add"),
        ("model.safetensors", lambda data: data[:-2] + b"\xc0\x7f", "NaN", "again"),
        ("model.safetensors", lambda data: data[:-999] + b"\xff" * 4 + data[-995:], "NaN", "again"),
        ("generation_config.json", lambda data: data[:9], "generation_config.json", "again"),
        ("config.json", enlarge, "is available", "Use a smaller model"),
        ("tokenizer.json", lambda data: data[:-99], "tokenizer.json", "again"),
    ],
)
def test_a_spoiled_checkpoint_gets_one_line_with_a_remedy(tmp_path, name, spoil, cause, remedy):
    shutil.copytree(TINY, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(spoil((TINY / name).read_bytes()))
    line = refusal(tmp_path)
    assert line.startswith("error: ") and cause in line and remedy in line


def test_a_failure_is_json_too_when_the_log_is(tmp_path):
    assert "config.json" in json.loads(refusal(tmp_path, "--json-output"))["message"]


def test_a_busy_port_is_reported_with_the_remedy(tiny_server):
    port = tiny_server.url.rpartition(":")[2]
    message = refusal(TINY, "--port", port)
    assert port in message and "--port" in message
