"""What keeps a server, and its clients, safe from each other and from a damaged model."""

import json
import os
import re
import resource
import shutil
import socket
import struct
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


@pytest.mark.parametrize("layout", [[], ["--pipeline", "2", "--threads", "1"]])
def test_each_key_and_salt_has_a_prefix_cache_of_its_own(tmp_path, layout):
    (tmp_path / "keys").write_text("a\r\n\n ab \n")
    with serve(TINY, "--api-key-file", str(tmp_path / "keys"), *layout) as server:

        def ask(key, salt):
            body = {"prompt": [9] * 40, "max_tokens": 3, "temperature": 0, "logprobs": 1}
            headers = {"Authorization": f"Bearer {key}"}
            return server.post(COMPLETIONS, body | {"cache_salt": salt}, headers=headers).json()

        owners = [("a", None), ("ab", None), ("a", "b"), ("a", "c"), ("ab", "b")]
        replies = [ask(*owner) for owner in owners * 2]
        assert ask("a", 7)["error"]["param"] == "cache_salt"
    cached = [reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies]
    assert cached == [0] * len(owners) + [32] * len(owners)
    assert all(reply["choices"] == replies[0]["choices"] for reply in replies)


def test_the_salt_counts_on_every_route(tiny_server):
    def hits(route, body):
        before = tiny_server.metrics()["tandem_prefix_cache_hit_tokens_total"]
        assert tiny_server.post(route, body).ok
        return tiny_server.metrics()["tandem_prefix_cache_hit_tokens_total"] > before

    text = "the tide comes in " * 4
    chat = {"messages": [{"role": "user", "content": text}], "max_tokens": 1}
    for route, body_with in [
        ("/v1/chat/completions", lambda salt: chat | {"cache_salt": salt}),
        ("/generate", lambda salt: {"inputs": text, "parameters": {"cache_salt": salt}}),
    ]:
        assert [hits(route, body_with(salt)) for salt in "xxy"] == [False, True, False]


def overwrite(model, tensor, row, bfloat16):
    """Sets all of one row."""
    path = model / "model.safetensors"
    data = bytearray(path.read_bytes())
    [length] = struct.unpack_from("<Q", data)
    entry = json.loads(data[8 : 8 + length])[tensor]
    assert entry["dtype"] == "BF16"
    values = struct.pack("<H", bfloat16) * entry["shape"][-1]
    start = 8 + length + entry["data_offsets"][0] + row * len(values)
    data[start : start + len(values)] = values
    path.write_bytes(data)


@pytest.mark.parametrize("precision", ["f32", "bf16", "int8", "int4"])
def test_nan_in_the_embedding_fails_just_the_requests_that_read_it(tmp_path, precision):
    model = copy_with("granite", tmp_path)  # its head is not its embedding
    overwrite(model, "model.embed_tokens.weight", 50, 0x7FC0)
    sound = {"prompt": [9] * 20, "max_tokens": 20, "temperature": 0, "logit_bias": {"50": -100}}
    with serve(model, "--precision", precision) as server:
        before = server.post(COMPLETIONS, sound).json()["choices"]
        for _ in range(2):
            reply = server.post(COMPLETIONS, sound | {"prompt": [50] + [9] * 40})
            assert reply.status_code == 500 and "token 50 holds NaN" in reply.text
        reply = server.post(COMPLETIONS, sound | {"logit_bias": {"50": 100}})
        assert reply.status_code == 500 and "logits hold NaN" in reply.text
        assert server.post(COMPLETIONS, sound).json()["choices"] == before


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_logits_that_overflow_are_an_error(tmp_path, precision):
    model = copy_with("granite", tmp_path)
    overwrite(model, "lm_head.weight", 50, 0x7F7F)
    scoring = {"max_tokens": 0, "echo": True, "logprobs": 1}
    with serve(model, "--precision", precision) as server:
        for fields in [{"temperature": 0}, {"temperature": 1}, scoring]:
            reply = server.post(COMPLETIONS, {"prompt": list(range(9, 49))} | fields)
            assert reply.status_code == 500 and "logits hold NaN or infinity" in reply.text


def test_client_text_cannot_forge_a_field_or_a_line_of_the_log(tiny_server):
    reply = tiny_server.get("/x%20status=200%0A%22", headers={"X-Request-Id": "a status=200"})
    name = reply.headers["X-Request-Id"]
    assert re.fullmatch("req_[0-9a-f]{16}", name)
    line = tiny_server.wait_for_log(f".*{name}.*\n")[0]
    assert r'route="/x status=200\n\"" ' in line and " status=404 " in line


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
