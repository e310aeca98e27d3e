"""Each family's reasoning and calls, as transformers renders them, are read and pass the grammars.

The markup is made of special tokens, as in the families' own tokenizers. TANDEM_TEMPLATES names
another folder of published templates to try.
"""

import json
import re

import pytest
from reply_templates import PHI4, TEMPLATES
from text_support import PUBLISHED, Probe, ProbeError, byte_tokenizer, published_templates
from transformers.utils.chat_template_utils import render_jinja_template

MARKER = re.compile(r"<\|[\w\"/]+\|?>|<\w+\|>|\[/?[A-Z_]{4,}\]|<｜[^｜]+｜>|｜DSML｜")
# What ends a reply in these families, apart from the stop tokens that Tandem has to know itself.
ENDINGS = [
    "</s>",
    "<|im_end|>",
    "<｜end▁of▁sentence｜>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<end_of_turn>",
    "<|end|>",
]

QUESTION = {"role": "user", "content": "Weigh it."}
THOUGHT = "Hm, {x} < 3.\nSo."
NOTE = 'It\'s "élm" \\ <b>\n\t{a:1,b}'
PROPERTIES = {
    "bins": {"type": "array", "items": {"type": "integer"}},
    "code": {"type": "string", "pattern": "^[0-9]{4}$"},
    "limits": {"type": "object", "additionalProperties": {"type": ["number", "boolean"]}},
    "note": {"type": "string"},
    "unit": {"type": "string", "enum": ["kg", "7"]},
}
ARGUMENTS = {
    "bins": [2, 5],
    "code": "0042",
    "limits": {"a": -0.5, "b": 3},
    "note": NOTE,
    "unit": "7",
}
VERDICT = {"properties": {"note": {"type": "string"}}, "required": ["note"]}


def tool(name, properties):
    described = {key: value | {"description": "So."} for key, value in properties.items()}
    schema = {"type": "object", "properties": described, "required": list(properties)}
    return {
        "type": "function",
        "function": {"name": name, "description": "So.", "parameters": schema},
    }


TOOLS = [tool("weigh", PROPERTIES), tool("files.rest", {})]
STRICT = [each | {"function": each["function"] | {"strict": True}} for each in TOOLS]


def calling(*calls, ids=()):
    entries = [
        {"type": "function", "function": {"name": name, "arguments": arguments}}
        for name, arguments in calls
    ]
    for entry, key in zip(entries, ids, strict=False):
        entry["id"] = key
    return {"role": "assistant", "content": "", "tool_calls": entries}


class Family:
    def __init__(self, probe, folder, source, markers=()):
        self.probe, self.source = probe, source
        found = {*MARKER.findall(source), *markers}
        self.tokenizer = byte_tokenizer(sorted(found | {"<s>", *ENDINGS}))
        self.tokenizer.save(str(folder / "tokenizer.json"))
        stops = [self.tokenizer.token_to_id(each) for each in ENDINGS]
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
        (folder / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>"}')
        (folder / "chat_template.jinja").write_text(source)
        probe("load", folder=folder)

    def render(self, messages, **options):
        options |= {"bos_token": "<s>", "eos_token": "</s>", "enable_thinking": True}
        return render_jinja_template([messages], chat_template=self.source, **options)[0][0]

    def write(self, turn, reasoning=""):
        """What a model would write to give this turn."""
        if reasoning and "[THINK]" in self.source:
            parts = [{"type": "thinking", "thinking": reasoning}]
            text = [{"type": "text", "text": turn["content"]}] if turn["content"] else []
            turn = turn | {"content": parts + text}
        elif reasoning:
            turn = turn | {"reasoning_content": reasoning, "thinking": reasoning}
        before = self.render([QUESTION], tools=TOOLS, add_generation_prompt=True)
        whole = self.render([QUESTION, turn], tools=TOOLS)
        if not whole.startswith(before):
            pytest.skip("the template does not show a turn as the model writes it")
        text = whole.removeprefix(before)
        ends = re.search(r"<\|(call|return|content_model_end_sampling)\|>|<turn\|>|<\|tool_r", text)
        return text if ends else text + "</s>"

    def write_calls(self, *calls, reasoning=THOUGHT):
        kimi = "<|tool_call_argument_begin|>" in self.source
        ids = [
            f"functions.{name}:{i}" if kimi else f"call0000{i}" for i, (name, _) in enumerate(calls)
        ]
        text = self.write(calling(*calls, ids=ids), reasoning)
        if calls[0][0] not in text:
            pytest.skip("the template writes no calls")
        # Mistral Nemo's template adds the ids that the server has given.
        return re.sub(r', "id": "call\d+"', "", text)

    def read(self, text, messages=(QUESTION,), **body):
        kwargs = {"chat_template_kwargs": {"enable_thinking": True}}
        reply = self.probe("reply", body=kwargs | {"messages": messages} | body, text=text)
        reply["calls"] = [(name, json.loads(arguments)) for name, arguments in reply["calls"]]
        return reply

    def prompt(self, messages, **body):
        ids = self.read("", messages, **body)["prompt"]
        return self.tokenizer.decode(ids, skip_special_tokens=False)

    def check(self, text, reasoning="", answer="", calls=(), **body):
        reply = self.read(text, **body)
        del reply["prompt"]
        expected = {"reasoning": reasoning, "text": answer, "calls": list(calls)}
        assert reply == expected | {"admitted": True, "ended": True}, text


@pytest.fixture(scope="module")
def probe():
    with Probe("api/reply_probe") as running:
        yield running


@pytest.fixture
def load(probe, tmp_path):
    return lambda name, *markers: Family(probe, tmp_path, TEMPLATES.get(name, name), markers)


@pytest.fixture(params=[*TEMPLATES, *published_templates()])
def family(request, load):
    name = request.param
    return load(name if name in TEMPLATES else (PUBLISHED / f"{name}.jinja").read_text())


def shown(text):
    return THOUGHT if THOUGHT in text else ""


def test_calls_are_read_and_pass_the_grammars(family):
    for calls in [[("weigh", ARGUMENTS)], [("files.rest", {})]]:
        text = family.write_calls(*calls)
        named = {"type": "function", "function": {"name": calls[0][0]}}
        for tools, choice in [
            (TOOLS, "auto"),
            (STRICT, "auto"),
            (TOOLS, "required"),
            (TOOLS, named),
        ]:
            family.check(text, shown(text), "", calls, tools=tools, tool_choice=choice)
        family.check(text, shown(text), "", calls, tools=TOOLS, json_schema=VERDICT)


def test_grammars_refuse_other_calls(family):
    for wrong in [{"code": "42"}, {"bins": ["2"]}, {"unit": "g"}, {"limits": {"a": "b"}}, {"x": 1}]:
        text = family.write_calls(("weigh", ARGUMENTS | wrong))
        assert not family.read(text, tools=STRICT)["admitted"], text
    other = family.read(family.write_calls(("other", {})), tools=STRICT)
    assert not (other["admitted"] and other["calls"])  # for Llama it is prose
    answer = family.write({"role": "assistant", "content": "No."}, THOUGHT)
    assert not family.read(answer, tools=TOOLS, tool_choice="required")["admitted"]


def test_an_answer_follows_its_reasoning(family):
    verdict = json.dumps({"note": NOTE}, ensure_ascii=False)
    text = family.write({"role": "assistant", "content": verdict}, THOUGHT)
    for body in [{}, {"tools": STRICT}, {"json_schema": VERDICT}, {"guided_regex": r"\{.+"}]:
        family.check(text, shown(text), verdict, **body)
    assert not family.read(text, json_schema={"type": "array"})["admitted"]


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name != "harmony"])
def test_several_calls(load, name):
    calls = [("weigh", ARGUMENTS), ("files.rest", {}), ("weigh", ARGUMENTS)]
    family = load(name)
    text = family.write_calls(*calls)
    family.check(text, THOUGHT, "", calls, tools=TOOLS, tool_choice="required")
    reply = family.read(text, tools=TOOLS, tool_choice="required", parallel_tool_calls=False)
    assert not reply["admitted"] and reply["calls"] == calls[:1]


NEXT = "<|end|><|start|>assistant"
ANALYSIS = f"<|channel|>analysis<|message|>Hm.{NEXT}"
FINAL = "<|channel|>final<|message|>"


@pytest.mark.parametrize(
    "header",
    [
        " to=functions.files.rest<|channel|>commentary <|constrain|>json",
        "<|channel|>commentary to=functions.files.rest <|constrain|>json",
        "<|channel|>commentary to=functions.files.rest",
    ],
)
def test_harmony_takes_a_recipient_before_or_behind_the_channel(load, header):
    family = load("harmony", "<|constrain|>")
    text = f"{ANALYSIS}<|channel|>commentary<|message|>Wait.{NEXT}{header}<|message|>{{}}<|call|>"
    for tools in [TOOLS, STRICT]:
        family.check(text, "Hm.", "Wait.", [("files.rest", {})], tools=tools)


def test_harmony_text_that_spells_markup_stays_text(load):
    family = load("harmony")
    family.check(f"{FINAL}Write <|end|> there.<|return|>", "", "Write <|end|> there.")
    verdict = json.dumps({"note": f"a{NEXT}{FINAL}b"})
    family.check(f"{ANALYSIS}{FINAL}{verdict}<|return|>", "Hm.", verdict, json_schema=VERDICT)


def test_harmony_continues_a_final_message(load):
    messages = [QUESTION, {"role": "assistant", "content": "It is"}]
    body = {"messages": messages, "continue_final_message": True}
    family = load("harmony")
    family.check(" to=me heavy.<|return|>", "", " to=me heavy.", **body)
    with pytest.raises(ProbeError, match="cannot continue an answer under a grammar"):
        family.read("", json_schema=VERDICT, **body)


def test_harmony_history_keeps_every_call_and_reasoning_until_an_answer(load):
    turn = calling(("weigh", '{"a": 1}'), ("files.rest", "{}"), ids=["x", "y"])
    turn |= {"content": "Wait.", "reasoning_content": "Hm."}
    results = [{"role": "tool", "tool_call_id": key, "content": key * 3} for key in "yx"]
    family = load("harmony")
    calls = (
        f"<|channel|>commentary<|message|>Wait.{NEXT}"
        ' to=functions.weigh<|channel|>commentary json<|message|>{"a": 1}<|call|>'
        f"<|start|>functions.weigh<|message|>xxx{NEXT}"
        " to=functions.files.rest<|channel|>commentary json<|message|>{}<|call|>"
        f"<|start|>functions.files.rest<|message|>yyy{NEXT}"
    )
    messages = [QUESTION, turn, *results]
    assert family.prompt(messages).endswith(f"Weigh it.{NEXT}{ANALYSIS}{calls}")
    messages += [{"role": "assistant", "content": "Done."}, QUESTION]
    assert f"Weigh it.{NEXT}{calls}{FINAL}Done.<|end|>" in family.prompt(messages)


def test_a_tool_needs_no_description(load):
    assert " bare<|end|>" in load("harmony").prompt(
        [QUESTION], tools=[{"function": {"name": "bare"}}]
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("harmony", f"<|channel|>analysis<|message|>abc{NEXT}{FINAL}So.<|return|>"),
        ("gemma4", "<|channel>thought\nab\n<channel|>So.<turn|>"),
        ("mistral", "[THINK]abc[/THINK]So.</s>"),
        (
            "inkling",
            "<|message_model|><|content_thinking|>abc<|end_message|><|message_model|>"
            "<|content_text|>So.<|end_message|><|content_model_end_sampling|>",
        ),
    ],
)
def test_a_budget_closes_the_reasoning_in_the_familys_words(load, name, text):
    family = load(name)
    for body in [{}, {"guided_regex": r"So\."}]:
        assert family.read(text, thinking_budget=3, **body)["admitted"]
        assert not family.read(text, thinking_budget=2, **body)["admitted"]


def test_gemma_may_open_its_thought_channel_anywhere(load):
    text = "<|channel>thought\n<channel|>One.<|channel>thought\nHm.<channel|>Two.<channel|><turn|>"
    load("gemma4").check(text, "Hm.", "One.\nTwo.", chat_template_kwargs={})


def test_gemma_keys_that_cannot_be_bare(load):
    tools = [
        tool("f", {"a:b": {"type": "object", "additionalProperties": {"const": {"c d": "e"}}}})
    ]
    text = '<|tool_call>call:f{<|"|>a:b<|"|>:{<|"|>x,y<|"|>:{c d:<|"|>e<|"|>}}}<tool_call|><turn|>'
    calls = [("f", {"a:b": {"x,y": {"c d": "e"}}})]
    load("gemma4").check(text, calls=calls, tools=tools, tool_choice="required")


@pytest.mark.parametrize("ids", [["a", "b"], ["", ""]])
def test_kimi_gets_ids_that_hold_the_names(load, ids):
    turn = calling(("weigh", '{"a": 1}'), ("files.rest", "{}"), ids=ids)
    results = [
        {"role": "tool", "tool_call_id": ids[1], "name": "files.rest", "content": "Rested."},
        {"role": "tool", "tool_call_id": ids[0], "content": "Heavy."},
    ]
    prompt = load("kimi").prompt([QUESTION, *[turn, *results] * 2], tools=TOOLS)
    calls = re.findall(r"<\|tool_call_begin\|>(.*?)<", prompt)
    assert calls == [f"functions.{name}:{i}" for i, name in enumerate(["weigh", "files.rest"] * 2)]
    assert re.findall(r"Return of (.*)\n(\w+)", prompt) == [
        (calls[i], text) for i, text in zip([1, 0, 3, 2], ["Rested", "Heavy"] * 2, strict=True)
    ]


def test_mistral_gets_earlier_reasoning_as_a_thinking_part(load):
    family = load("mistral")
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "So."}]
    messages = [QUESTION, {"role": "assistant", "content": parts}, QUESTION]
    assert (
        family.read("", messages)["prompt"] == family.tokenizer.encode(family.render(messages)).ids
    )
    parts[0]["thinking"] = "[/THINK]"
    assert family.read("", messages)["prompt"].count(family.tokenizer.token_to_id("[/THINK]")) == 1


def test_phi4_lists_tools_in_its_system_message(load):
    family = load(PHI4, "<|tool_call|>", "<|/tool_call|>")
    [listed] = re.findall(r"<\|tool\|>(.*)<\|/tool\|>", family.prompt([QUESTION], tools=TOOLS))
    assert json.loads(listed) == [each["function"] for each in TOOLS]
    calls = [("weigh", ARGUMENTS), ("files.rest", {})]
    listing = json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls])
    marked = f"<|tool_call|>{listing}<|/tool_call|><|end|>"
    family.check(marked, calls=calls, tools=TOOLS, tool_choice="required")
    for text in [marked, f"functools{listing}<|end|>", f"{listing}<|end|>"]:
        family.check(text, calls=calls, tools=TOOLS)
    family.check('[{"name": "Ann"}]<|end|>', answer='[{"name": "Ann"}]', tools=TOOLS)


def test_phi4_mini_reasons_though_its_template_does_not_show_it(load):
    family = load("Your name is Phi, an AI math expert." + PHI4)
    family.check("<think>Hm.</think>So.<|end|>", "Hm.", "So.")


@pytest.mark.parametrize(
    ("known", "given"),
    [
        (None, "low low low medium high high high own"),
        ("low medium xhigh", "low low low medium xhigh xhigh xhigh"),
        ("none high", "none high high high high high high"),
    ],
)
def test_an_effort_becomes_the_nearest_that_the_model_knows(load, known, given):
    check = (
        f"{{{{ raise_exception('no') if (reasoning_effort or 'x') not in '{known} x'.split() }}}}"
    )
    family = load(check + "Reasoning: {{ reasoning_effort }}" if known else "harmony")
    efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max", "own"]
    for effort, expected in zip(efforts, given.split(), strict=False):
        prompt = family.prompt([QUESTION], reasoning_effort=effort)
        assert re.search(r"Reasoning: (\w+)", prompt)[1] == expected
