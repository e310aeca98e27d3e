"""What keeps a server, and its clients, safe from each other and from a damaged model."""

import json
import os
import resource
import shutil
import socket
from contextlib import ExitStack

import pytest
from program import REAL_MODEL, TINY_ADAPTERS, TINY_MODELS, launch, serve

TINY = TINY_MODELS / "llama"
COMPLETIONS = "/v1/completions"
BRIEF = {"prompt": "Hi", "max_tokens": 1}


def connect(server):
    return socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 60)


def head_of_post(length):
    return f"POST {COMPLETIONS} HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode()


def copy_with(model, folder, **config):
    path = shutil.copytree(TINY_MODELS / model, folder / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    return path.parent


def test_foreign_pages_need_a_flag(tiny_server):
    foreign = [{"Origin": "https://a.test"}, {"Host": "b.test"}]
    for headers, flag in zip(foreign, ["--cors-allow-origin", "--allow-host"], strict=True):
        reply = tiny_server.post(COMPLETIONS, BRIEF, headers=headers)
        assert reply.status_code == 403 and flag in reply.json()["error"]["message"]
    with serve(TINY, "--cors-allow-origin", "https://a.test", "--allow-host", "b.test") as server:
        assert all(server.post(COMPLETIONS, BRIEF, headers=headers).ok for headers in foreign)


def test_uploads_without_the_key_take_no_room():
    with serve(TINY, "--api-key", "k", "--payload-limit", "200000") as server, ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(connect(server)).sendall(head_of_post(200_000) + b" " * 199_000)
        body = BRIEF | {"padding": "x" * 150_000}
        for _ in range(20):
            assert server.post(COMPLETIONS, body, headers={"Authorization": "Bearer k"}).ok


@pytest.mark.parametrize("stream", [False, True])
def test_a_half_closed_connection_gets_its_reply(tiny_server, stream):
    body = json.dumps(BRIEF | {"max_tokens": 200, "ignore_eos": True, "stream": stream}).encode()
    with connect(tiny_server) as link, link.makefile("rb") as incoming:
        link.sendall(head_of_post(len(body)) + body + b"\r\n")
        link.shutdown(socket.SHUT_WR)
        reply = incoming.read()
    assert reply.startswith(b"HTTP/1.1 200 OK\r\n") and b'"finish_reason":"length"' in reply


def test_a_checkpoint_that_is_cut_short_while_served_gives_an_error(tmp_path):
    model = copy_with("llama", tmp_path)
    with launch(model) as server:
        assert server.post(COMPLETIONS, BRIEF).ok
        os.truncate(model / "model.safetensors", 8)
        reply = server.post(COMPLETIONS, BRIEF)
        assert reply.status_code == 500 and "model.safetensors has been cut short" in reply.text
        assert server.process.wait(timeout=60) == 1


@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_it_serves_within_a_limit_on_address_space(real_server, limit):
    def restrict():
        resource.setrlimit(limit, (1 << 30, 1 << 30))

    body = {"prompt": "Once upon", "max_tokens": 8, "temperature": 0, "logprobs": 1}
    expected = real_server.post(COMPLETIONS, body).json()["choices"]
    with launch(REAL_MODEL, "--threads", "2", preexec_fn=restrict) as server:
        assert server.post(COMPLETIONS, body).json()["choices"] == expected


def scored(model, *flags):
    body = {"prompt": "red green blue " * 9, "max_tokens": 4, "temperature": 0, "logprobs": 1}
    with serve(model, *flags) as server:
        reply = server.post(COMPLETIONS, body).json()
    return reply["system_fingerprint"], reply["choices"][0]["logprobs"]


def test_yarns_flags_equal_qwens_recipe(tmp_path):
    recipe = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
    edited = copy_with("qwen3", tmp_path, rope_parameters=recipe | {"rope_theta": 10000.0})
    flags = [TINY_MODELS / "qwen3", "--rope-scaling", "yarn", "--rope-factor", "4"]
    plain, told = scored(*flags), scored(*flags, "--rope-original-length", "256")
    assert told[1] == scored(edited)[1] != plain[1]
    assert told[0] != plain[0]


def test_the_fingerprint_follows_what_changes_output_and_nothing_else(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    dynamic = ["--rope-scaling", "dynamic", "--max-total-tokens"]
    variants = [
        [],
        ["--precision", "bf16"],
        ["--rope-factor", "2"],
        ["--thinking-budget", "5"],
        *([*dynamic, length] for length in ["2048", "4096"]),
        *(["--chat-template", str(tmp_path / name)] for name in "ab"),
        *(["--lora", f"x={TINY_ADAPTERS / 'llama' / name}"] for name in ["all", "rslora"]),
    ]
    fingerprints = [scored(TINY, *flags)[0] for flags in variants]
    assert len(set(fingerprints)) == len(variants)
    harmless = ["--threads", "1", "--max-total-tokens", "512", "--speculate", "off"]
    assert scored(TINY, *harmless)[0] == fingerprints[0]
