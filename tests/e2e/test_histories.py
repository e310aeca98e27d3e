"""Whatever history a client sends, under each published template, all of its text is in the prompt.

TANDEM_TEMPLATES names another folder of templates to try.
"""

import json
import random
import re

import pytest
from program import TINY_MODELS, serve
from text_support import PUBLISHED, published_templates
from transformers.utils.chat_template_utils import render_jinja_template

SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string", "description": "Where."}},
    "required": ["path"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "note", "description": "Notes.", "parameters": SCHEMA},
    }
]
KINDS = [
    "system",
    "developer",
    *["user"] * 3,
    *["assistant"] * 2,
    *["round"] * 3,
    "call",
    "tool",
    "function",
    "empty",
]


class History:
    """Texts are numbered, and ranked by the order that they must keep."""

    def __init__(self, rng):
        self.rng = rng
        self.messages = []
        self.ranks = []
        self.rank = 0

    def text(self):
        self.ranks.append(self.rank)
        return f"Text{len(self.ranks) - 1}x"

    def add(self, kind):
        rng = self.rng
        if kind in ("tool", "function"):
            message = {"role": kind, "content": self.text(), "name": "note"}
            self.messages.append(message | rng.choice([{}, {"tool_call_id": "gone"}]))
            return
        self.rank += 1
        if kind == "empty":
            role = rng.choice(["user", "assistant", "system"])
            self.messages.append({"role": role, "content": rng.choice(["", " ", []])})
        elif kind in ("round", "call"):
            self.add_calls(answered=kind == "round")
        else:
            parts = [{"type": "text", "text": self.text()}]
            if kind == "assistant" and rng.random() < 0.3:
                parts.insert(0, {"type": "thinking", "thinking": "Hm."})
            self.messages.append({"role": kind, "content": parts})
        self.rank += kind not in ("round", "call")

    def add_calls(self, answered):
        rng = self.rng
        content = self.text() if rng.random() < 0.4 else rng.choice([None, ""])
        self.rank += 1
        spelling = rng.choice(["call0000{}", "call_5f2c9a7e1b3d_{}", "toolu_01A-{}", ""])
        ids = [spelling.format(i) for i in range(rng.choice([1, 1, 2]))]
        forms = ['{"path": "%s"}'] * 4 + ['{"path": "%s', "{'path': '%s'}", '["%s"]']
        calls = [
            {"id": name, "function": {"name": "note", "arguments": rng.choice(forms) % self.text()}}
            for name in ids
        ]
        self.messages.append({"role": "assistant", "content": content, "tool_calls": calls})
        if answered:
            self.messages += [
                {"role": "tool", "tool_call_id": name, "content": self.text()} for name in ids
            ]

    def check(self, prompt):
        places = [prompt.find(f"Text{i}x") for i in range(len(self.ranks))]
        assert -1 not in places, (self.messages, prompt)
        # The template decides where a first system message goes.
        first = self.messages[0]
        skipped = first["role"] in ("system", "developer") and "Text0x" in str(first)
        placed = (
            sorted(zip(places, self.ranks, strict=True))
            if not skipped
            else sorted(zip(places[1:], self.ranks[1:], strict=True))
        )
        ranks = [rank for _, rank in placed]
        assert ranks == sorted(ranks), (self.messages, prompt)


@pytest.fixture(scope="module", params=published_templates())
def served(request):
    path = PUBLISHED / f"{request.param}.jinja"
    flags = ["--chat-template", str(path), "--threads", "1"]
    with serve(TINY_MODELS / "llama", *flags) as server:
        yield server, path.read_text()


def prompt_of(server, messages, tools):
    reply = server.post("/chat_tokenize", {"messages": messages, "tools": tools})
    assert reply.ok, (messages, reply.text)
    return reply.json()["templated_text"]


def test_all_text_reaches_the_prompt_in_order(served):
    server, _ = served
    rng = random.Random(15)
    for _ in range(150):
        history = History(rng)
        for kind in rng.choices(KINDS, k=rng.randint(1, 6)):
            history.add(kind)
        history.check(prompt_of(server, history.messages, rng.choice([TOOLS, []])))


def test_a_history_that_the_template_shows_is_left_alone(served):
    server, source = served
    call = {"name": "note", "arguments": {"path": "birch"}}
    key = "functions.note:0" if "<|tool_call_argument_begin|>" in source else "call00001"  # Kimi
    messages = [
        {"role": "user", "content": "alder"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": key, "type": "function", "function": call}],
        },
        {"role": "tool", "tool_call_id": key, "content": "cedar"},
        {"role": "assistant", "content": "damson"},
        {"role": "user", "content": "elder"},
    ]
    tokens = json.loads((TINY_MODELS / "llama/tokenizer_config.json").read_text())
    named = {key: value for key, value in tokens.items() if key.endswith("_token") and value}
    try:
        [expected], _ = render_jinja_template(
            [messages], tools=TOOLS, chat_template=source, add_generation_prompt=True, **named
        )
    except Exception as error:
        pytest.skip(f"transformers cannot render it: {error}")
    if not re.search("Notes.*birch.*cedar|birch.*cedar.*Notes", expected, re.S):
        pytest.skip("the template leaves out tools or calls")
    assert prompt_of(server, messages, TOOLS) == expected
