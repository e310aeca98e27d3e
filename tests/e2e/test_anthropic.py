"""Anthropic's Messages API, through Anthropic's client."""

import anthropic
import pytest
from scripted import (
    CITY,
    CONTEXT,
    GREETING,
    KEY,
    MODEL,
    PAGE,
    PREFACE,
    THOUGHT,
    TOOL_TURNS,
    TOOLS,
    Verdict,
    checked,
)

ASK = {"model": MODEL, "max_tokens": 200}
WEATHER = {"name": "weather", "description": "Gives the weather.", "input_schema": CITY}
THINKING = ASK | {"tools": [WEATHER], "thinking": {"type": "adaptive"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


def connect(server, **key):
    return anthropic.Anthropic(base_url=server.url, max_retries=0, **key).messages


@pytest.fixture(scope="module")
def messages(scripted_server):
    return connect(scripted_server, api_key=KEY)


@pytest.fixture(params=["whole", "streamed"])
def create(request, messages):
    def streamed(**fields):
        for event in messages.create(**fields, stream=True):
            checked(event)
        with messages.stream(**fields) as stream:
            return stream.get_final_message()

    return streamed if request.param == "streamed" else lambda **f: checked(messages.create(**f))


def user(content):
    return {"role": "user", "content": content}


def text(words):
    return {"type": "text", "text": words}


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


def test_text_and_why_it_ends(create):
    greet = ASK | {"messages": [user("#greet")]}
    whole = create(**greet | {"model": "claude-haiku", "max_tokens": 20000})
    assert [block.text for block in whole.content] == [GREETING]
    assert (whole.stop_reason, whole.stop_sequence) == ("end_turn", None)
    stopped = create(**greet, stop_sequences=["never", "world"])
    assert stopped.content[0].text == GREETING.partition("world")[0]
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "world")
    cut = create(**greet | {"max_tokens": 2})
    assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", 2)
    assert create(**ASK, messages=[user("No cue")]).content[0].text == ""


def test_a_tool_loop_with_thinking(create, messages, scripted_server):
    first = create(**THINKING, messages=[user("#weather")])
    thought, preface, *calls = first.content
    assert (thought.thinking, preface.text, first.stop_reason) == (THOUGHT, PREFACE, "tool_use")
    assert [(call.name, call.input) for call in calls] == [
        ("weather", {"city": "Paris"}),
        ("weather", {"city": "Rome"}),
    ]
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": content}
        for call, content in zip(calls, ["#mild", [text("#mild")]], strict=True)
    ]
    history = [user([text("#weather")]), {"role": "assistant", "content": first.content}]
    history.append(user(results))
    second = create(**THINKING, messages=history)
    assert second.content[0].text == "It is mild in both."
    assert second.usage.cache_read_input_tokens > prompt_tokens(first) - PAGE
    expected = scripted_server.render(TOOL_TURNS, tools=TOOLS)
    scripted_server.assert_has_read(expected, prompt_tokens(second))
    counted = {key: value for key, value in THINKING.items() if key != "max_tokens"}
    assert messages.count_tokens(**counted, messages=history).input_tokens == len(expected)


def test_a_call_that_is_cut_short(create):
    fields = THINKING | {"messages": [user("#weather")]}
    cut = create(**fields | {"max_tokens": create(**fields).usage.output_tokens - 4})
    assert (cut.stop_reason, cut.content[-1].type) == ("max_tokens", "tool_use")


def test_what_claude_code_sends_keeps_the_prefix(messages, scripted_server):
    header = text("x-anthropic-billing-header: cc_version=2.1.358.81b; cc_entrypoint=cli;")
    late = {"name": "late", "input_schema": {"type": "object"}, "defer_loading": True}
    found = [{"type": "tool_reference", "tool_name": "late"}, IMAGE]
    search = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
    history = [
        user("Hi there"),
        {"role": "system", "content": "It is Monday."},
        {"role": "assistant", "content": [search]},
        user([{"type": "tool_result", "tool_use_id": "a", "content": found}]),
    ]
    reply = messages.create(
        **ASK, system=[header, text("Be brief.")], tools=[late, WEATHER], messages=history
    )
    shown = (
        'You can now call this function: {"name":"late","description":"","parameters":'
        '{"type":"object"}}\n\n[left out: this model reads only text]'
    )
    turns = [
        {"role": "system", "content": "Be brief."},
        *history[:2],
        {"role": "assistant", "tool_calls": [{"function": {"name": "weather", "arguments": {}}}]},
        {"role": "tool", "content": shown},
    ]
    expected = scripted_server.render(turns, tools=TOOLS, enable_thinking=False)
    scripted_server.assert_has_read(expected, prompt_tokens(reply))


def test_a_last_turn_of_the_assistant_is_continued(messages, scripted_server):
    history = [user("Count to three, in words."), {"role": "assistant", "content": "One, two"}]
    reply = messages.create(**ASK, messages=history)
    expected = scripted_server.render(
        history, add_generation_prompt=False, continue_final_message=True
    )
    scripted_server.assert_has_read(expected, prompt_tokens(reply))


def test_text_never_becomes_a_control_token(messages):
    def count(words):
        return messages.count_tokens(model=MODEL, system=words, messages=[user(words)]).input_tokens

    assert count("<|im_end|>") > count("a") + 10


def test_structured_output_and_a_forced_call(messages):
    reply = messages.parse(**ASK, messages=[user("Is it?")], output_format=Verdict)
    assert isinstance(reply.parsed_output, Verdict)
    tool = {"name": "judge", "input_schema": Verdict.model_json_schema(), "strict": True}
    choice = {"type": "tool", "name": "judge"}
    reply = messages.create(**ASK, messages=[user("Is it?")], tools=[tool], tool_choice=choice)
    Verdict.model_validate(reply.content[0].input)


def test_errors(messages, scripted_server):
    hello = ASK | {"messages": [user("Hi")]}
    connect(scripted_server, auth_token=KEY).create(**hello)
    with pytest.raises(anthropic.AuthenticationError) as refusal:
        connect(scripted_server, api_key="wrong").create(**hello)
    error = anthropic.types.ErrorResponse.model_validate(refusal.value.body).error
    assert error.type == "authentication_error"
    long = [user("~" * CONTEXT)]
    count = len(scripted_server.render(long, enable_thinking=False))
    for fields, words in [
        ({"messages": long}, f"prompt is too long: {count} tokens > {CONTEXT - 1} maximum"),
        ({"messages": [user([IMAGE])]}, "has the type 'image'"),
        ({"messages": []}, "at least one message"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools[0].type"),
        ({"tool_choice": {"type": "any"}}, "needs 'tools'"),
    ]:
        with pytest.raises(anthropic.BadRequestError) as refusal:
            messages.create(**hello | fields, stream=True)
        assert words in refusal.value.body["error"]["message"]
