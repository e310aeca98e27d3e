"""The scripted model that the tests of the wire formats share."""

from pathlib import Path

import pydantic
from program import TINY_MODELS, Server
from scripted_model import call, write_scripted_model
from tokenizers import Tokenizer
from transformers.utils.chat_template_utils import render_jinja_template

MODEL = "scripted"
KEY, OTHER_KEY = "first-key", "second-key"
FLAGS = ["--precision", "f32", "--served-model-name", MODEL]
FLAGS += ["--api-key", KEY, "--api-key", OTHER_KEY]
CONTEXT = 4096
PAGE = 16

# Python's splitlines() would break a line at the last of these characters.
GREETING = 'Grüß dich, "world"!\nBye\u2028now.'
THOUGHT = "Two cities, so two calls."
PREFACE = "I will look them up."
PATCH = '*** Begin\n+print("hi")\n'
CODE = "first()\n    second()\n  outside()\n"
CALLS = call("weather", city="Paris") + "\n" + call("weather", city="Rome")
SCRIPT = {
    "#greet": GREETING,
    "#weather": f"<think>\n{THOUGHT}\n</think>\n\n{PREFACE}\n{CALLS}",
    "#mild": "It is mild in both.",
    "#patch": call("files.read", path="a.py") + "\n" + call("patch", input=PATCH),
    "#code": CODE,
}
FIM = ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>")
TEMPLATE = (
    "{% if tools %}<|im_start|>tools\n{{ tools|tojson }}<|im_end|>{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content or '' }}{% for c in m.tool_calls or [] %}<tool_call>\n"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments|tojson }}}\n'
    "</tool_call>{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Gives the weather.", "parameters": CITY}
TOOLS = [{"type": "function", "function": WEATHER}]
# What "#weather" and its results come to, in the form that templates take.
TOOL_TURNS = [
    {"role": "user", "content": "#weather"},
    {
        "role": "assistant",
        "reasoning_content": THOUGHT,
        "content": PREFACE,
        "tool_calls": [
            {"function": {"name": "weather", "arguments": {"city": city}}}
            for city in ("Paris", "Rome")
        ],
    },
    {"role": "tool", "content": "#mild"},
    {"role": "tool", "content": "#mild"},
]


class Verdict(pydantic.BaseModel):
    is_mild: bool


def write_model(folder: Path) -> Path:
    tokenizer = TINY_MODELS / "smollm3" / "tokenizer.json"
    return write_scripted_model(folder, SCRIPT, tokenizer, TEMPLATE, CONTEXT, FIM)


def checked(value):
    """The clients build their objects without checking them. This does check."""
    type(value).model_validate(value.to_dict(warnings=False))
    return value


class Scripted:
    def __init__(self, server: Server, folder: Path) -> None:
        self.server = server
        self.url = server.url
        self.folder = folder
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def post(self, path, body, **options):
        return self.server.post(path, body, headers={"Authorization": f"Bearer {KEY}"}, **options)

    def encode(self, text):
        return self.tokenizer.encode(text).ids

    def render(self, messages, **options):
        """The prompt's tokens, by transformers."""
        options = {"add_generation_prompt": True} | options
        [text], _ = render_jinja_template([messages], chat_template=TEMPLATE, **options)
        return self.encode(text)

    def assert_has_read(self, tokens, count):
        """That a prompt of `count` tokens was `tokens`: the prefix cache must know them."""
        assert count == len(tokens)
        usage = self.post("/v1/completions", {"prompt": tokens, "max_tokens": 1}).json()["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] >= (count - 1) // PAGE * PAGE > 0
