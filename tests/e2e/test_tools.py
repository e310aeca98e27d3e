"""Tool calls: the client's own helpers on a real model, and each format on a tiny one."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from program import REAL_MODEL, serve
from reply_templates import PHI4, TEMPLATES
from streams import long_llama
from text_support import PUBLISHED, published_templates
from tokenizers import Tokenizer
from transformers.utils.chat_template_utils import render_jinja_template

GREEDY = {"model": REAL_MODEL, "temperature": 0, "max_tokens": 80}
QUESTION = [{"role": "user", "content": "What is the weather in Paris?"}]


class City(pydantic.BaseModel):
    name: str
    country: str
    is_capital: bool


class Weather(pydantic.BaseModel):
    """Gives the weather in a city."""

    city: str
    unit: Literal["celsius", "fahrenheit"]


WEATHER = {"tools": [openai.pydantic_function_tool(Weather)], "parallel_tool_calls": False}


@pytest.fixture
def chat(real_server):
    return real_server.client().chat.completions


def test_parse_gives_a_pydantic_model(chat):
    messages = [{"role": "user", "content": "Describe Paris in JSON."}]
    reply = chat.parse(**GREEDY, messages=messages, response_format=City)
    assert reply.choices[0].message.parsed.name == "Paris"


def test_the_accumulator_arrives_at_the_unstreamed_call(chat):
    options = GREEDY | WEATHER | {"messages": QUESTION, "tool_choice": "required"}
    [whole] = chat.parse(**options).choices
    with chat.stream(**options) as stream:
        kinds = [event.type for event in stream]
        [gathered] = stream.get_final_completion().choices
    assert kinds.count("tool_calls.function.arguments.delta") > 2
    assert whole.finish_reason == gathered.finish_reason == "tool_calls"
    [ours], [theirs] = whole.message.tool_calls, gathered.message.tool_calls
    assert isinstance(ours.function.parsed_arguments, Weather)
    assert ours.function.parsed_arguments == theirs.function.parsed_arguments


def test_a_tool_loop_of_two_turns(chat):
    first = chat.create(**GREEDY, **WEATHER, messages=QUESTION, tool_choice="required")
    message = first.choices[0].message
    [call] = message.tool_calls
    assert Weather.model_validate_json(call.function.arguments).city == "Paris"
    result = {"role": "tool", "tool_call_id": call.id, "content": "It is 23 degrees in Paris."}
    second = chat.create(**GREEDY, **WEATHER, messages=[*QUESTION, message, result])
    assert "23" in second.choices[0].message.content


def template(call, opening="", closing=""):
    """A small one that lists tools, and writes earlier calls as `call` does."""
    return (
        "{% if tools %}{{ tools|tojson }}{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
        f"{{% if m.tool_calls %}}{opening}"
        f"{{% for c in m.tool_calls %}}{{% set f = c.function %}}{call}{{% endfor %}}"
        f"{closing}{{% endif %}}<|im_end|>{{% endfor %}}<|im_start|>assistant\n"
    )


NAME, ARGUMENTS = "{{ f.name }}", "{{ f.arguments|tojson }}"
OBJECT = f'{{"name": "{NAME}", "arguments": {ARGUMENTS} }}'
XML = "{% for k, v in f.arguments|items %}<parameter={{ k }}>\n{{ v }}\n</parameter>{% endfor %}"
TAGS = (
    '{% for k, v in f.arguments|items %}<with key="{{ k }}">'
    "{{ v if v is string else v|tojson }}</with>{% endfor %}"
)
DEEPSEEK = ["<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"]
DEEPSEEK_CALL = "<｜tool▁call▁begin｜>{}<｜tool▁sep｜>{}<｜tool▁call▁end｜>"
# Each template, and what the model must then write.
OWN = {
    "hermes": (template(f"<tool_call>{OBJECT}</tool_call>"), '<tool_call>\n{"name"'),
    "xml": (template(f"<tool_call><function={NAME}>{XML}</function></tool_call>"), "<function="),
    "llama": (
        "<|start_header_id|>" + template(OBJECT.replace('"arguments"', '"parameters"')),
        '", "parameters": ',
    ),
    "mistral": (template(OBJECT, "[TOOL_CALLS][", "]"), "[TOOL_CALLS][{"),
    "mistral named": (template(f"[TOOL_CALLS]{NAME}[ARGS]{ARGUMENTS}"), "[ARGS]{"),
    "deepseek": (template(DEEPSEEK_CALL.format(NAME, ARGUMENTS), *DEEPSEEK), "<｜tool▁sep｜>"),
    "deepseek fenced": (
        template(DEEPSEEK_CALL.format("function", f"{NAME}\n```json\n{ARGUMENTS}\n```"), *DEEPSEEK),
        "```json",
    ),
    "granite": (
        "{# <|start_of_role|> <|tool_call|> #}{% if tools %}{{ tools|tojson }}{% endif %}"
        "{% for m in messages %}{{ m.role + ': ' + m.content }}<|im_end|>{% endfor %}",
        '>[{"name": "',
    ),
    "harmony": (TEMPLATES["harmony"], " to=functions."),
    "gemma4": (TEMPLATES["gemma4"], "<|tool_call>call:"),
    "inkling": (TEMPLATES["inkling"], '<|content_invoke_tool_json|>{"name":"'),
    "kimi": (TEMPLATES["kimi"], "<|tool_call_begin|>functions."),
    "dsml": (TEMPLATES["dsml"], '<｜DSML｜invoke name="'),
    "phi4": (PHI4, '<|tool_call|>[{"name": "'),
    "derived list": (
        template(
            f'{{"{NAME}": {ARGUMENTS} }}{{{{ "," if not loop.last }}}}', "<calls>[", "]</calls>"
        ),
        '<calls>[{"',
    ),
    "derived tags": (template(f'<run name="{NAME}">{TAGS}</run>'), '<run name="'),
    "none": ("{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}", "<tool_call>"),
}
PARAMETERS = {
    "weigh": {
        "zinc": {"type": "integer", "minimum": 1, "maximum": 99, "description": "In kg"},
        "ash": {"type": "string", "enum": ["Oak", "élm", "0042"], "description": "Kind"},
    },
    "sort": {
        "bins": {
            "anyOf": [
                {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
                {"type": "null"},
            ]
        },
        "code": {"type": "string", "pattern": "^[0-9]{4}$"},
    },
    "rest": {},
}
SCHEMAS = {
    name: {"type": "object", "properties": properties, "required": list(properties)}
    for name, properties in PARAMETERS.items()
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": "größe < 3 & isn't 0", "parameters": schema},
    }
    for name, schema in SCHEMAS.items()
]


class Tiny:
    """A tiny model that is served under a template."""

    def __init__(self, server, folder):
        self.server = server
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def call(self, messages, choice, seed=0):
        """The reply, whose calls must be valid."""
        # Random weights would go on calling.
        bias = {self.tokenizer.token_to_id(text): 30 for text in ("<|im_end|>", "]", "/")}
        named = {"type": "function", "function": {"name": choice}}
        body = {"messages": messages, "tools": TOOLS, "seed": seed, "logit_bias": bias}
        body |= {"tool_choice": named if choice in SCHEMAS else choice, "thinking_budget": 2}
        reply = self.server.post(
            "/v1/chat/completions", body | {"max_tokens": 1000, "logprobs": True}
        )
        assert reply.ok, reply.text
        [result] = reply.json()["choices"]
        assert result["finish_reason"] == "tool_calls", result["message"]
        assert result["message"]["content"] is None
        for call in result["message"]["tool_calls"]:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            assert choice in (name, "required")
            jsonschema.validate(json.loads(arguments), SCHEMAS[name])
        return result

    def prompt(self, messages):
        reply = self.server.post("/chat_tokenize", {"messages": messages, "tools": TOOLS})
        assert reply.ok, reply.text
        return reply.json()["templated_text"]

    def check_two_turns(self):
        """Returns the text that the model wrote first."""
        with ThreadPoolExecutor(len(SCHEMAS)) as pool:
            first = self.call(QUESTION, "required")
            weighed, *_ = pool.map(lambda name: self.call(QUESTION, name), SCHEMAS)
        [call] = weighed["message"]["tool_calls"]
        result = {"role": "tool", "tool_call_id": call["id"], "content": "Eleven stone"}
        messages = [*QUESTION, weighed["message"], result]
        later = self.prompt(messages).partition(QUESTION[0]["content"])[2]
        assert json.loads(call["function"]["arguments"])["ash"] in later and "Eleven stone" in later
        self.call(messages, "required", seed=1)
        self.call(messages, "sort", seed=1)
        return b"".join(bytes(token["bytes"]) for token in first["logprobs"]["content"]).decode()


@pytest.fixture
def tiny(tmp_path):
    with ExitStack() as servers:

        def start(source):
            folder = long_llama(tmp_path)
            (folder / "chat_template.jinja").write_text(source)
            return Tiny(servers.enter_context(serve(folder, "--threads", "1")), folder)

        yield start


@pytest.mark.parametrize("name", OWN)
def test_forced_calls_in_each_format(tiny, name):
    source, markup = OWN[name]
    assert markup in tiny(source).check_two_turns()


@pytest.mark.parametrize("name", published_templates())
def test_forced_calls_under_published_templates(tiny, name):
    tiny((PUBLISHED / f"{name}.jinja").read_text()).check_two_turns()


def test_an_unknown_format_gets_a_warning(tiny):
    server = tiny(template(f"{NAME}({{{{ f.arguments }}}})")).server
    assert "cannot tell from the chat template how this model writes tool calls" in server.log


@pytest.mark.parametrize(("bias", "marker"), [(50, "<|tool_call|>"), (-50, "<tool_call>")])
def test_granite_may_spell_its_marker_either_way(tiny, bias, marker):
    model = tiny(OWN["granite"][0])
    body = {"messages": QUESTION, "tools": TOOLS, "tool_choice": "rest", "logprobs": True}
    body |= {"temperature": 0, "logit_bias": {model.tokenizer.token_to_id("|"): bias}}
    [choice] = model.server.post("/v1/chat/completions", body).json()["choices"]
    assert "".join(token["token"] for token in choice["logprobs"]["content"]).startswith(marker)
    assert choice["message"]["tool_calls"][0]["function"]["name"] == "rest"


@pytest.mark.parametrize("name", ["hermes", "xml"])
def test_a_string_keeps_to_its_length(tiny, name):
    text = {"type": "string", "minLength": 2, "maxLength": 6}
    schema = {"type": "object", "properties": {"text": text}, "required": ["text"]}
    model = tiny(OWN[name][0])
    body = {"messages": QUESTION, "tools": [{"function": {"name": "label", "parameters": schema}}]}
    spaces = {model.tokenizer.encode(" ").ids[0]: 50}
    body |= {"tool_choice": "label", "temperature": 0, "logit_bias": spaces}
    reply = model.server.post("/v1/chat/completions", body).json()
    [call] = reply["choices"][0]["message"]["tool_calls"]
    jsonschema.validate(json.loads(call["function"]["arguments"]), schema)


def test_a_loose_schema_is_taken_unless_the_tool_is_strict(tiny):
    server = tiny(OWN["hermes"][0]).server
    properties = {
        "a": {"type": "boolean", "required": True},
        "b": {"$ref": "https://example.org/b.json"},
    }
    for strict, status in [(False, 200), (True, 400)]:
        function = {"name": "f", "parameters": {"properties": properties}, "strict": strict}
        body = {"messages": QUESTION, "tools": [{"function": function}], "tool_choice": "f"}
        reply = server.post("/v1/chat/completions", body | {"max_tokens": 1})
        assert reply.status_code == status, reply.text


def test_one_of_a_hundred_tools(tiny):
    tools = [
        {"function": {"name": f"weigh{i}", "parameters": SCHEMAS["weigh"]}} for i in range(100)
    ]
    body = {"messages": QUESTION, "tools": tools, "tool_choice": "required", "seed": 0}
    server = tiny("{{ tools[0].function.name if tools }}:").server
    reply = server.post("/v1/chat/completions", body | {"parallel_tool_calls": False}).json()
    [call] = reply["choices"][0]["message"]["tool_calls"]
    jsonschema.validate(json.loads(call["function"]["arguments"]), SCHEMAS["weigh"])


def test_the_prompt_equals_transformers(tiny):
    """The order of keys and the spelling of text survive the way through the API."""
    source, _ = OWN["hermes"]
    [expected], _ = render_jinja_template([QUESTION], tools=TOOLS, chat_template=source)
    assert tiny(source).prompt(QUESTION) == expected
