"""OpenAI's Responses API, through OpenAI's client."""

import json

import openai
import pytest
from scripted import (
    CONTEXT,
    GREETING,
    KEY,
    MODEL,
    OTHER_KEY,
    PAGE,
    PATCH,
    PREFACE,
    THOUGHT,
    TOOL_TURNS,
    TOOLS,
    WEATHER,
    Verdict,
    checked,
)

WITH_TOOLS = {"model": MODEL, "tools": [{"type": "function", **WEATHER}]}


@pytest.fixture(scope="module")
def responses(scripted_server):
    return scripted_server.server.client(KEY).responses


def whole_text(item):
    if item.type in ("message", "reasoning"):
        return item.content[0].text
    return item.input if item.type == "custom_tool_call" else item.arguments


@pytest.fixture(params=["whole", "streamed"])
def create(request, responses):
    def streamed(**fields):
        events = [checked(event) for event in responses.create(**fields, stream=True)]
        assert [event.sequence_number for event in events] == list(range(len(events)))
        response = events[-1].response
        assert events[-1].type == f"response.{response.status}"
        assert [e.item for e in events if e.type == "response.output_item.done"] == response.output
        for item in response.output:
            deltas = [e.delta for e in events if e.type.endswith(".delta") and e.item_id == item.id]
            assert "".join(deltas) == whole_text(item)
        return response

    return streamed if request.param == "streamed" else lambda **f: checked(responses.create(**f))


def results_for(response):
    return [
        {"type": "function_call_output", "call_id": item.call_id, "output": "#mild"}
        for item in response.output
        if item.type == "function_call"
    ]


def test_text_and_why_it_ends(create):
    whole = create(model=MODEL, input="#greet", metadata={"a": "b"})
    assert (whole.output_text, whole.status, whole.metadata) == (GREETING, "completed", {"a": "b"})
    cut = create(model=MODEL, input="#greet", max_output_tokens=2)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (cut.output[0].status, cut.usage.output_tokens) == ("incomplete", 2)


def test_a_tool_loop_by_history_by_id_and_by_reference(create, scripted_server):
    first = create(**WITH_TOOLS, input="#weather")
    thought, preface, *calls = first.output
    assert (whole_text(thought), whole_text(preface)) == (THOUGHT, PREFACE)
    assert [json.loads(call.arguments)["city"] for call in calls] == ["Paris", "Rome"]
    assert 0 < first.usage.output_tokens_details.reasoning_tokens < first.usage.output_tokens / 2
    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    for salt, fields in enumerate(
        [
            {"input": [TOOL_TURNS[0], *first.output, *results_for(first)]},
            {"input": [TOOL_TURNS[0], *references, *results_for(first)]},
            {"input": results_for(first), "previous_response_id": first.id},
        ]
    ):
        # Other instructions each time, so that no earlier prompt is in the cache.
        system = {"role": "system", "content": f"{first.id} {salt}"}
        second = create(**WITH_TOOLS, **fields, instructions=system["content"])
        assert second.output_text == "It is mild in both."
        expected = scripted_server.render([system, *TOOL_TURNS], tools=TOOLS)
        scripted_server.assert_has_read(expected, second.usage.input_tokens)
    third = create(**WITH_TOOLS, input="Thanks", previous_response_id=second.id)
    turns = [*TOOL_TURNS, {"role": "assistant", "content": second.output_text}]
    expected = scripted_server.render([*turns, {"role": "user", "content": "Thanks"}], tools=TOOLS)
    scripted_server.assert_has_read(expected, third.usage.input_tokens)
    assert third.usage.input_tokens_details.cached_tokens > first.usage.input_tokens - PAGE


def test_the_accumulator_follows_a_stream(responses):
    with responses.stream(**WITH_TOOLS, input="#weather") as stream:
        snapshots = [e.snapshot for e in stream if e.type == "response.output_text.delta"]
        assert snapshots[-1] == stream.get_final_response().output_text == PREFACE


def test_namespaced_and_custom_tools(create):
    read = {"type": "function", "name": "read"}
    tools = [
        {"type": "namespace", "name": "files", "description": "For files.", "tools": [read]},
        {"type": "custom", "name": "patch"},
        {"type": "web_search"},
    ]
    first = create(model=MODEL, tools=tools, input="#patch")
    function, custom = first.output
    assert (function.namespace, function.name) == ("files", "read")
    assert (custom.type, custom.name, custom.input) == ("custom_tool_call", "patch", PATCH)
    results = [
        *results_for(first),
        {"type": "custom_tool_call_output", "call_id": custom.call_id, "output": "Done."},
    ]
    stored = create(model=MODEL, tools=tools, input=results, previous_response_id=first.id)
    history = [{"role": "user", "content": "#patch"}, *first.output, *results]
    usage = create(model=MODEL, tools=tools, input=history).usage
    assert usage.input_tokens == stored.usage.input_tokens
    assert usage.input_tokens_details.cached_tokens >= usage.input_tokens - PAGE


def test_structured_output_and_a_forced_call(responses):
    ask = {"model": MODEL, "input": "Is it?", "reasoning": {"effort": "none"}}
    assert isinstance(responses.parse(**ask, text_format=Verdict).output_parsed, Verdict)
    tools = [openai.pydantic_function_tool(Verdict)]
    reply = responses.parse(**ask, tools=tools, tool_choice={"type": "function", "name": "Verdict"})
    assert isinstance(reply.output[0].parsed_arguments, Verdict)


def test_only_its_owner_finds_a_response_and_only_if_stored(responses, scripted_server):
    stranger = scripted_server.server.client(OTHER_KEY).responses
    for client, store in [(stranger, True), (responses, False)]:
        earlier = responses.create(model=MODEL, input="Hi", store=store)
        with pytest.raises(openai.NotFoundError) as refusal:
            client.create(model=MODEL, input="Hi", previous_response_id=earlier.id)
        assert refusal.value.code == "previous_response_not_found"
        with pytest.raises(openai.BadRequestError, match="is not stored here"):
            client.create(model=MODEL, input=[{"id": earlier.output[0].id}])


def test_errors(responses):
    long = {"model": MODEL, "input": "~" * CONTEXT}
    *_, last = responses.create(**long, stream=True)
    assert (last.type, last.response.error.code) == ("response.failed", "context_length_exceeded")
    image = [{"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]}]
    for fields, param in [
        (long, "input"),
        ({"input": image}, "input[0].content[0]"),
        ({"tools": [{"type": "file_search", "vector_store_ids": []}]}, "tools[0].type"),
        ({"metadata": {"a": "b" * (2 << 20)}}, None),
        ({"background": True}, "background"),
        ({"truncation": "auto"}, "truncation"),
    ]:
        with pytest.raises(openai.BadRequestError) as refusal:
            responses.create(**{"model": MODEL, "input": "Hi"} | fields)
        assert refusal.value.param == param
