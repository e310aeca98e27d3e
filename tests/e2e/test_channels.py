"""Harmony's channels and Gemma 4's calls reach the real client of every wire format."""

import json

import anthropic
import ollama
import pytest
from program import TINY_MODELS, serve
from reply_templates import GEMMA4, HARMONY
from scripted import CITY, CONTEXT, MODEL, TOOLS, WEATHER, Verdict
from scripted_model import write_scripted_model

THOUGHT, PREFACE, VERDICT = "It needs a look.", "I will look it up.", '{"is_mild": true}'
ANALYSIS = f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant"
FAMILIES = {
    "harmony": (
        HARMONY,
        f"{ANALYSIS}<|channel|>commentary<|message|>{PREFACE}<|end|><|start|>assistant"
        '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city":"Paris"}',
        f"{ANALYSIS}<|channel|>final<|message|>{VERDICT}",
    ),
    "gemma4": (
        GEMMA4,
        f"<|channel>thought\n{THOUGHT}\n<channel|>{PREFACE}"
        '<|tool_call>call:weather{city:<|"|>Paris<|"|>}<tool_call|>',
        f"<|channel>thought\n{THOUGHT}\n<channel|>{VERDICT}",
    ),
}
QUESTION = [{"role": "user", "content": "#weather"}]
CALLED = (THOUGHT, PREFACE, "weather", {"city": "Paris"})
SCHEMA = Verdict.model_json_schema()


@pytest.fixture(scope="module", params=FAMILIES)
def server(request, tmp_path_factory):
    template, calling, answering = FAMILIES[request.param]
    # The cue for the answer comes only with the effort that the requests below ask for.
    template = "{{ '#mild' if messages|length > 2 and reasoning_effort == 'low' }}" + template
    folder = write_scripted_model(
        tmp_path_factory.mktemp("channels"),
        {"#weather": calling, "#mild": answering},
        TINY_MODELS / "smollm3" / "tokenizer.json",
        template,
        CONTEXT,
    )
    with serve(folder, "--precision", "f32", "--served-model-name", MODEL) as running:
        yield running


def test_chat_completions(server):
    chat = server.client().chat.completions
    strict = [{"type": "function", "function": WEATHER | {"strict": True}}]
    ask = {"model": MODEL, "tools": strict, "reasoning_effort": "low"}
    with chat.stream(**ask, messages=QUESTION) as stream:
        [choice] = stream.get_final_completion().choices
    message = choice.message
    [call] = message.tool_calls
    arguments = json.loads(call.function.arguments)
    assert (message.reasoning_content, message.content, call.function.name, arguments) == CALLED
    assert choice.finish_reason == "tool_calls"
    history = [*QUESTION, message, {"role": "tool", "tool_call_id": call.id, "content": "Mild."}]
    [choice] = chat.parse(**ask, messages=history, response_format=Verdict).choices
    assert (choice.message.reasoning_content, choice.message.content) == (THOUGHT, VERDICT)


def test_responses(server):
    responses = server.client().responses
    tools = [{"type": "function", **WEATHER}]
    ask = {"model": MODEL, "tools": tools, "reasoning": {"effort": "low"}}
    with responses.stream(**ask, input=QUESTION) as stream:
        first = stream.get_final_response()
    thought, preface, call = first.output
    texts = thought.content[0].text, preface.content[0].text
    assert (*texts, call.name, json.loads(call.arguments)) == CALLED
    result = [{"type": "function_call_output", "call_id": call.call_id, "output": "Mild."}]
    second = responses.parse(
        **ask, previous_response_id=first.id, input=result, text_format=Verdict
    )
    assert second.output_text == VERDICT


def test_messages(server):
    messages = anthropic.Anthropic(base_url=server.url, api_key="unused", max_retries=0).messages
    ask = {"model": MODEL, "max_tokens": 200, "tools": [{"name": "weather", "input_schema": CITY}]}
    ask |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}
    with messages.stream(**ask, messages=QUESTION) as stream:
        first = stream.get_final_message()
    thought, preface, call = first.content
    assert (thought.thinking, preface.text, call.name, call.input) == CALLED
    result = [{"type": "tool_result", "tool_use_id": call.id, "content": "Mild."}]
    turns = [{"role": "assistant", "content": first.content}, {"role": "user", "content": result}]
    thought, answer = messages.create(**ask, messages=QUESTION + turns).content
    assert (thought.thinking, answer.text) == (THOUGHT, VERDICT)


def test_ollama(server):
    client = ollama.Client(server.url)
    message = client.chat(MODEL, QUESTION, tools=TOOLS, think="low").message
    [call] = message.tool_calls
    assert (
        message.thinking,
        message.content,
        call.function.name,
        call.function.arguments,
    ) == CALLED
    history = [*QUESTION, message, {"role": "tool", "tool_name": "weather", "content": "Mild."}]
    parts = list(client.chat(MODEL, history, think="low", format=SCHEMA, stream=True))
    assert "".join(part.message.thinking or "" for part in parts) == THOUGHT
    assert "".join(part.message.content for part in parts) == VERDICT
