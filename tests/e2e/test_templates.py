"""Jinja and chat templates against transformers."""

import json
import random
import re

import pytest
from jinja2 import TemplateError
from text_support import (
    PUBLISHED,
    REPO,
    Probe,
    ProbeError,
    byte_tokenizer,
    published_templates,
    random_text,
    real_checkpoint,
)
from tokenizers import AddedToken, processors
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import render_jinja_template

REAL = {
    "real SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "real SmolLM3": "HuggingFaceTB/SmolLM3-3B",
    "real Granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
}
LANGUAGE = json.loads((REPO / "tests/fixtures/text/jinja_cases.json").read_text())

SPECIAL = re.compile(r"<\|[\w\"]+\|?>|<\w+\|>|\[/?[A-Z_]{4,}\]")
MARKUP = re.compile(r"<｜[^｜]+｜>|</?(?:think|tool_call)>")


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool(
        "weigh",
        "größe < 3 & isn't 0",
        zinc={"type": "number", "description": 'In "kg"\n', "minimum": 1e-7, "default": 2.0},
        ash={"type": "string", "description": "Kind", "enum": ["Oak", "élm"], "default": "Oak"},
    ),
    tool("rest", "Takes nothing."),
    tool(
        "sort",
        "Sorts.",
        bins={"type": ["array", "null"], "description": "Bins", "items": {"type": "integer"}},
        Rows={
            "type": "array",
            "description": "Rows",
            "items": {
                "type": "object",
                "properties": {"k": {"type": "boolean"}},
                "required": ["k"],
            },
        },
        loose={"type": "array", "description": "Any", "nullable": True},
        mode={
            "description": "Mode",
            "oneOf": [{"type": "string"}, {"type": "integer", "default": 3}],
        },
        limits={"type": "object", "description": "Map", "additionalProperties": {"type": "number"}},
        seed={"type": "integer", "description": "Seed", "maximum": 2**64 - 1},
    ),
]
ARGUMENTS = [
    {},
    {"zinc": 1.5e20, "ash": 'it\'s "élm"\n\t🦉'},
    {"bins": [2, 5], "Rows": [{"k": True}], "mode": None, "loose": False, "limits": {"a": 0.1}},
]


def say(role, content):
    return {"role": role, "content": content}


def calling(arguments, count=1):
    function = {"name": "weigh", "arguments": arguments}
    calls = [{"id": f"call0000{i}", "type": "function", "function": function} for i in range(count)]
    return {"role": "assistant", "tool_calls": calls}


def result(content, index=0):
    return {"role": "tool", "tool_call_id": f"call0000{index}", "content": content}


def random_request(rng, with_calls):
    def words():
        return rng.choice(["", " ", "\n"]) + random_text(rng, ["{{ 7*7 }}", "/no_think"]) + "w"

    messages = [say("system", words())] if rng.random() < 0.5 else []
    for _ in range(rng.randint(1, 3)):
        messages.append(say("user", words() + rng.choice(["", " \n"])))
        if rng.random() < 0.4 and with_calls:
            count = rng.choice([1, 1, 2])
            call = calling(rng.choice(ARGUMENTS), count) | {"content": rng.choice(["", words()])}
            messages += [call, *(result(words(), i) for i in range(count))]
        reply = say("assistant", rng.choice(["", "<think>\nHm.\n</think>\n\n"]) + words() + " ")
        if rng.random() < 0.3:
            reply[rng.choice(["reasoning_content", "reasoning", "thinking"])] = words()
        messages.append(reply)

    ending = rng.choice(["prompt", "prompt", "continue", "closed"])
    request = {
        "messages": messages[:-1] if ending == "prompt" else messages,
        "add_generation_prompt": ending == "prompt",
        "continue_final_message": ending == "continue",
        "kwargs": rng.choice(
            [
                {},
                {"enable_thinking": True, "builtin_tools": ["browser", "python"]},
                {
                    "enable_thinking": False,
                    "tools_in_user_message": False,
                    "reasoning_effort": "low",
                },
            ]
        ),
    }
    if rng.random() < 0.6:
        request["tools"] = rng.sample(TOOLS, rng.randint(1, 3))
    return request


class Chat:
    """One template, loaded on both sides."""

    def __init__(self, probe, folder, reference):
        probe("load", folder=folder)
        self.probe, self.reference = probe, reference
        # Gemma 3's has no such role. test_histories.py covers what the server makes of results.
        try:
            self.theirs(
                [say("user", "A"), calling({}) | {"content": ""}, result("B")], tools=TOOLS[:1]
            )
            self.takes_results = True
        except TemplateError as error:
            self.takes_results = "roles must alternate" not in str(error)

    def need_results(self):
        if not self.takes_results:
            pytest.skip("transformers cannot render a tool's result with this template")

    def ours(self, messages, **request):
        return self.probe("chat", messages=messages, **request)

    def theirs(self, messages, kwargs=None, **request):
        options = {"add_generation_prompt": True, **request, **(kwargs or {})}
        text = self.reference.apply_chat_template(messages, tokenize=False, **options)
        return {"text": text, "ids": self.reference.encode(text, add_special_tokens=False)}

    def added_tokens_in(self, ids):
        added = self.reference.added_tokens_decoder
        return [added[key].content for key in ids if key in added]


def tokenizer_for(source):
    """Bytes, the template's own control tokens, and a post-processor that adds BOS."""
    tokenizer = byte_tokenizer(["<s>", "</s>", *sorted(set(SPECIAL.findall(source)))])
    tokenizer.add_tokens([AddedToken(name) for name in sorted(set(MARKUP.findall(source)))])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 256)])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=source
    )


@pytest.fixture(
    scope="module",
    params=[*REAL, *published_templates()],
)
def chat(request, tmp_path_factory):
    if request.param in REAL:
        folder = real_checkpoint(REAL[request.param])
        # AutoTokenizer would swap in its own pre-tokenizer for the one in tokenizer.json.
        reference = PreTrainedTokenizerFast.from_pretrained(folder)
    else:
        folder = tmp_path_factory.mktemp("template")
        reference = tokenizer_for((PUBLISHED / f"{request.param}.jinja").read_text())
        reference.save_pretrained(folder)
    with Probe() as probe:
        yield Chat(probe, folder, reference)


def test_conversations_match_transformers(chat):
    rng = random.Random(4)
    compared = 0
    for _ in range(120):
        request = random_request(rng, chat.takes_results)
        try:
            expected = chat.theirs(**request)
        except Exception as error:
            if "'NoneType' object is not iterable" not in str(error):
                with pytest.raises(ProbeError):
                    chat.ours(**request)
                continue
            # A template made only for tool use gets an empty list.
            expected = chat.theirs(**request | {"tools": []})
        assert chat.ours(**request) == expected, request
        compared += 1
    assert compared >= 60


def test_text_stays_text(chat):
    chat.need_results()
    added = chat.reference.added_tokens_decoder.values()
    every = "".join(f"{token.content}." for token in added)
    special = "".join(f"{token.content}." for token in added if token.special)

    def prompt(outside, from_model):
        schema = {outside: {"type": "string", "description": outside, "enum": [outside]}}
        messages = [
            say("system", outside),
            say("user", outside),
            calling(json.dumps({from_model: from_model})),
            result(outside),
            say("assistant", "Done."),
            say("user", outside + "{{ 7*7 }}"),
        ]
        kwargs = {"date_string": outside, "model_identity": outside}
        return chat.ours(messages, tools=[tool(outside, outside, **schema)], kwargs=kwargs)

    hostile, plain = prompt(every, special), prompt("a", "b")
    assert every + "{{ 7*7 }}" in hostile["text"]
    assert chat.reference.decode(hostile["ids"]) == hostile["text"]
    assert chat.added_tokens_in(hostile["ids"]) == chat.added_tokens_in(plain["ids"])


@pytest.mark.parametrize("content", [{}, {"content": None}])
def test_tool_calls_in_openai_form(chat, content):
    chat.need_results()

    def turns(call):
        return [say("user", "Weigh it."), call, result("3 kg")]

    arguments = ARGUMENTS[1]
    ours = chat.ours(turns(calling(json.dumps(arguments)) | content), tools=TOOLS[:1])
    assert "None" not in ours["text"]

    accepted = []
    for form in [{}, {"content": ""}]:
        try:
            accepted.append(chat.theirs(turns(calling(arguments) | form), tools=TOOLS[:1])["text"])
        except Exception as error:
            assert "content" in str(error)
    # DeepSeek R1 writes an empty second turn unless the content is None, which transformers drops.
    assert ours["text"] == accepted[0].replace("<｜Assistant｜><｜end▁of▁sentence｜>", "")


@pytest.mark.parametrize("with_tools", [False, True])
@pytest.mark.parametrize(
    "roles",
    [
        "developer user",
        "developer user assistant user",
        "system developer user",
        "system system user",
        "system user system",
        "user system user",
        "user assistant system user",
        "user assistant developer user",
        "user assistant system developer user assistant user",
        "user assistant system assistant user",
        "user call tool system",
        "user call tool developer assistant user",
    ],
)
def test_instructions_stay_in_place(chat, roles, with_tools):
    roles = roles.split()
    if "tool" in roles:
        chat.need_results()
    makers = {"call": lambda _: calling("{}"), "tool": result}
    messages = [
        makers[role](f"Turn{i}") if role in makers else say(role, f"Turn{i}")
        for i, role in enumerate(roles)
    ]
    tools = TOOLS[:1] if with_tools else []
    shown = re.findall(r"Turn(\d)", chat.ours(messages, tools=tools)["text"])
    assert [int(i) for i in shown if roles[int(i)] != "tool"] == [
        i for i, role in enumerate(roles) if role not in makers
    ]


def render_with_transformers(source, variables):
    return render_jinja_template([[]], chat_template=source, **variables)[0][0]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_language_cases_are_what_jinja_gives():
    """The unit tests hold Tandem to the same file."""
    for source, expected in LANGUAGE["renders"].items():
        assert render_with_transformers(source, LANGUAGE["variables"]) == expected, source
    for source in LANGUAGE["fails"]:
        with pytest.raises(Exception, match="."):
            render_with_transformers(source, LANGUAGE["variables"])


def test_random_values_and_white_space():
    source = (
        "{{ [s, x] }}{{ [s, x]|tojson }}{{ s|tojson(true) }}{{ s|trim }}{{ s.split() }}"
        "{{ s.rsplit(none, 2) }}{{ s.rsplit(' ', n) }}{{ s.splitlines() }}{{ s|indent(2) }}"
        "{{ s[n:m] }}{{ s[m::n or 1] }}{{ s|length }}{{ s.rfind(' ') }}{{ s.find('e', n) }}"
        "{{ x|round(2) }}{{ n // (m or 1) }}{{ n % (m or 1) }}{{ (n / 4) % (m or 1) }}"
    )
    rng = random.Random(5)

    def tag(opener, body, closer):
        signs = ["", "", "-", "+"]
        last = rng.choice(signs[:3] if closer == "}}" else signs)
        gap = "".join(rng.choices([" ", "\t", "\n", "\r\n", "x"], k=rng.randint(0, 3)))
        return f"{gap}{opener}{rng.choice(signs)} {body} {last}{closer}"

    with Probe() as probe:
        for _ in range(300):
            variables = {
                "s": random_text(rng),
                "x": round(rng.uniform(-9, 9), rng.randint(0, 17)) * 10.0 ** rng.randint(-8, 20),
                "n": rng.randint(-9, 9),
                "m": rng.randint(-40, 40),
            }
            inner = [tag("{#", "note", "#}"), tag("{{", "n", "}}"), tag("{%", "set a = 1", "%}")]
            spaced = tag("{%", "if true", "%}") + "".join(rng.sample(inner, 3))
            spaced += tag("{%", "endif", "%}") + rng.choice(["", "\n", " \n\n"])
            for text in [source, spaced]:
                expected = render_with_transformers(text, variables)
                assert probe("jinja", source=text, variables=variables) == expected, (
                    text,
                    variables,
                )
