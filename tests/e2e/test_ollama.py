"""Ollama's API, through Ollama's client."""

import json
import re

import ollama
import pytest
import requests
from program import TINY_MODELS, serve
from scripted import (
    CODE,
    CONTEXT,
    GREETING,
    KEY,
    MODEL,
    PREFACE,
    THOUGHT,
    TOOL_TURNS,
    TOOLS,
    Verdict,
)


@pytest.fixture(scope="module")
def client(scripted_server):
    return ollama.Client(scripted_server.url, headers={"Authorization": f"Bearer {KEY}"})


@pytest.fixture(params=["whole", "streamed"])
def chat(request, client):
    def streamed(**fields):
        *parts, last = client.chat(MODEL, **fields, stream=True)
        assert last.done and not any(part.done for part in parts)
        last.message.content = "".join(part.message.content for part in parts)
        last.message.thinking = "".join(part.message.thinking or "" for part in parts)
        last.message.tool_calls = [call for part in parts for call in part.message.tool_calls or []]
        last.logprobs = [each for part in parts for each in part.logprobs or []]
        return last

    return streamed if request.param == "streamed" else lambda **f: client.chat(MODEL, **f)


def ask(words):
    return [{"role": "user", "content": words}]


def test_text_and_why_it_ends(chat):
    whole = chat(messages=ask("#greet"), logprobs=True, top_logprobs=2)
    assert (whole.message.content, whole.done_reason) == (GREETING, "stop")
    assert [len(each.top_logprobs) for each in whole.logprobs] == [2] * whole.eval_count
    assert 0 < whole.prompt_eval_duration + whole.eval_duration < whole.total_duration
    cut = chat(messages=ask("#greet"), options={"num_predict": 2, "num_ctx": 99, "seed": -1})
    assert (cut.done_reason, cut.eval_count) == ("length", 2)
    stopped = chat(messages=ask("#greet"), options={"stop": ["world"]})
    assert stopped.message.content == GREETING.partition("world")[0]


def test_a_tool_loop_with_thinking(chat, scripted_server):
    system = {"role": "system", "content": repr(chat)}  # which no earlier prompt has had
    history = [system, *ask("#weather")]
    message = chat(messages=history, tools=TOOLS, think=True).message
    assert (message.thinking, message.content) == (THOUGHT, PREFACE)
    assert [call.function.arguments["city"] for call in message.tool_calls] == ["Paris", "Rome"]
    history += [message, *[{"role": "tool", "tool_name": "weather", "content": "#mild"}] * 2]
    second = chat(messages=history, tools=TOOLS)
    assert second.message.content == "It is mild in both."
    tools = [ollama.Tool(**tool).model_dump(exclude_none=True) for tool in TOOLS]
    expected = scripted_server.render([system, *TOOL_TURNS], tools=tools)
    scripted_server.assert_has_read(expected, second.prompt_eval_count)


def test_structured_output(chat):
    reply = chat(messages=ask("Is it?"), format=Verdict.model_json_schema(), think=False)
    Verdict.model_validate_json(reply.message.content)


def test_generate_through_the_template_raw_and_in_the_middle(client, scripted_server):
    prompt = "#code, and some words to fill a page"
    turns = [{"role": "system", "content": "Be brief."}, *ask(prompt)]
    middle = f"<|fim_prefix|>{prompt}<|fim_suffix|>end<|fim_middle|>"
    for fields, expected in [
        (
            {"system": "Be brief.", "think": False},
            scripted_server.render(turns, enable_thinking=False),
        ),
        ({"raw": True}, scripted_server.encode(prompt)),
        ({"suffix": "end"}, scripted_server.encode(middle)),
    ]:
        parts = list(client.generate(f"{MODEL}:latest", prompt, **fields, stream=True))
        assert "".join(part.response for part in parts) == CODE
        scripted_server.assert_has_read(expected, parts[-1].prompt_eval_count)


def test_it_streams_unless_told_not_to(scripted_server):
    reply = scripted_server.post("/api/generate", {"model": MODEL, "prompt": "#greet"})
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    assert "".join(json.loads(line)["response"] for line in reply.content.splitlines()) == GREETING


def test_a_model_shows_what_it_can_do_before_it_is_loaded(scripted_server):
    with serve(TINY_MODELS / "llama", str(scripted_server.folder)) as server:
        client = ollama.Client(server.url)
        shown = client.show(str(scripted_server.folder))
        assert shown.capabilities == ["completion", "tools", "thinking", "insert"]
        assert not client.ps().models


def test_what_clients_ask_before_they_chat(client, scripted_server):
    server = scripted_server.server
    assert requests.head(server.url, timeout=60).status_code == 200
    assert re.fullmatch(r"\d+\.\d+\.\d+", server.get("/api/version").json()["version"])
    assert MODEL in [model.model for model in client.list().models]
    [loaded] = client.ps().models
    assert (loaded.context_length, loaded.details.family) == (CONTEXT, "llama")
    shown = client.show(MODEL)
    assert shown.capabilities == ["completion", "tools", "thinking", "insert"]
    assert shown.modelinfo[f"{shown.modelinfo['general.architecture']}.context_length"] == CONTEXT
    by_name = scripted_server.post("/api/show", {"name": MODEL}).json()
    assert (by_name["parameters"], ".Suffix" in by_name["template"]) == (f"num_ctx {CONTEXT}", True)
    assert client.chat(MODEL).done_reason == client.generate(MODEL).done_reason == "load"


def test_errors(client, scripted_server):
    for request, status, words in [
        (lambda: client.chat("other", ask("Hi")), 404, "the model 'other' does not exist"),
        (lambda: client.show("other"), 404, "the model 'other' does not exist"),
        (lambda: client.chat(MODEL, ask("~" * CONTEXT)), 400, "the input length exceeds the"),
        (lambda: client.generate(MODEL, "Hi", images=[b"a"]), 400, "'images' is not supported"),
        (lambda: client.generate(MODEL, "Hi", context=[1]), 400, "'context' is not supported"),
        (lambda: client.pull(MODEL), 404, "there is no route /api/pull"),
        (lambda: ollama.Client(scripted_server.url).show(MODEL), 401, "the API key is missing"),
    ]:
        with pytest.raises(ollama.ResponseError) as refusal:
            request()
        assert (refusal.value.status_code, refusal.value.error[: len(words)]) == (status, words)
