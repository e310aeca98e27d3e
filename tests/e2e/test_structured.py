"""Output under a grammar, judged by validators that share nothing with it.

A tiny model with random weights roams all that a grammar allows, which a real one would not.
"""

import datetime
import json
import os
import re
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
import text_generation
from hosts import ranks
from program import serve
from streams import DRAFTING, LLAMA, decoding, long_llama, results
from text_generation.types import Grammar
from tokenizers import Tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:text_generation")

ONE_THREAD = ["--threads", "1"]
TOKENIZER = Tokenizer.from_file(str(LLAMA / "tokenizer.json"))
# Random weights would seldom close anything, or write an escape.
NUDGES = {'"': 4, "]": 4, "}": 4, ",": 2, "@": 4, "\\": 2, "<|im_end|>": 4}
BIAS = {TOKENIZER.token_to_id(text): bias for text, bias in NUDGES.items()}
THINKING = "{{ messages[-1].content }}<|im_start|>assistant\n<think>\n"

STRING, INTEGER, NUMBER, BOOLEAN = ({"type": t} for t in ("string", "integer", "number", "boolean"))


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def array(items, **bounds):
    return {"type": "array", "items": items, **bounds}


def matching(pattern):
    return STRING | {"pattern": pattern}


def formatted(*names):
    return record(**{name: STRING | {"format": name} for name in names})


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    tricks: list[str] | None = None


class Home(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    guest: Cat | Dog | None
    number: int | str = 0


class Booking(pydantic.BaseModel):
    key: uuid.UUID
    day: datetime.date
    place: tuple[float, bool]
    extras: dict[str, int]


SCHEMAS = {
    "nested": record(a=record(b=record(c=array(array(INTEGER)), d=STRING)), e=BOOLEAN),
    "reference": record(a={"$ref": "#/$defs/p"}, b={"$ref": "#/$defs/p"})
    | {"$defs": {"p": record(x=INTEGER)}},
    "tree": record(leaf=BOOLEAN, children=array({"$ref": "#"}, maxItems=2)),
    "linked": record(next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
    "enum": array({"enum": ["a", 'q"\\', "é\n", 1.5, None, [1], {"k": True}]}, minItems=4),
    "typed enum": array(STRING | {"enum": ["a", 1, None]}, minItems=3),
    "const": record(a={"const": {"x": [1, "🦉"]}}, b={"const": "\0\t"}),
    "integers": record(
        a=INTEGER | {"minimum": -17, "maximum": 230},
        b=INTEGER | {"exclusiveMinimum": 0, "exclusiveMaximum": 3},
        c=INTEGER | {"multipleOf": 7, "minimum": 1, "maximum": 99},
    ),
    "numbers": array(NUMBER | {"exclusiveMinimum": -0.5, "maximum": 2.25}, minItems=4),
    "lengths": record(
        a=STRING | {"minLength": 20, "maxLength": 24}, größe=STRING | {"minLength": 9}
    ),
    "counts": array(BOOLEAN, minItems=2, maxItems=4),
    "pattern": matching(r"^[A-Z]{2}-\d{3}(x|yz)?$"),
    "loops": array(matching("^v(-[a-z]+)?(x+y)?(1a+|2){2,}$"), minItems=4),
    "any pattern": array(matching("^.*$"), minItems=1, maxItems=2),
    "negated class": matching(r"^[^a-z]{20}\S$"),
    "quotes": record(a=matching('^"?[a-c"]{9}$'), b=matching(r"^[a\\]{5} \x41b$")),
    "unicode pattern": matching("^é.{20}[α-ω]$"),
    "times": formatted("date", "time", "date-time"),
    "addresses": formatted("ipv4", "ipv6", "uuid"),
    "email": formatted("email"),
    "pointer": array(STRING | {"format": "json-pointer"}, minItems=3),
    "unicode keys": record(**{"größe": INTEGER, "名前": STRING, 'a"b\\': BOOLEAN, "": BOOLEAN}),
    "tuple": {"type": "array", "prefixItems": [INTEGER, STRING], "items": False},
    "tuple and more": array(BOOLEAN, prefixItems=[STRING], minItems=3),
    "map": {"type": "object", "additionalProperties": INTEGER, "minProperties": 1},
    "open record": record(a=BOOLEAN) | {"additionalProperties": STRING},
    "key pattern": {
        "type": "object",
        "patternProperties": {"^é(x[0-9]+)?$": BOOLEAN},
        "additionalProperties": False,
    },
    "optional": record(a=INTEGER, b=STRING, c=BOOLEAN) | {"required": ["b"]},
    "types": array({"type": ["string", "null", "number"]}, minItems=3),
    "unions": Home.model_json_schema(),
    "booking": Booking.model_json_schema(),
    "any object": {"type": "object"},
    "empty object": record() | {"additionalProperties": False},
    "anything": {},
    "escapes": record(a=matching('^a"b$'), b=matching(r"^a\\x\n$")),
    "large constant": {"const": 2**63 + 1},
    "narrow range": NUMBER | {"exclusiveMinimum": 0, "maximum": 1e-9},
}
SEEDS = range(7)


def constrained(schema, seed, **options):
    form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    body = {"prompt": "JSON:", "response_format": form, "seed": seed, "max_tokens": 300}
    return body | {"temperature": 2, "logit_bias": BIAS} | options


def validate(text, schema):
    judge = jsonschema.Draft202012Validator
    judge(schema, format_checker=judge.FORMAT_CHECKER).validate(json.loads(text))


def finished_texts(server, bodies):
    """Most must finish."""
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(lambda body: server.post("/v1/completions", body), bodies))
    assert all(reply.ok for reply in replies), [reply.text for reply in replies]
    choices = [reply.json()["choices"][0] for reply in replies]
    texts = [choice["text"] for choice in choices if choice["finish_reason"] == "stop"]
    assert len(texts) > len(bodies) / 2, choices
    return texts


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = long_llama(tmp_path_factory.mktemp("structured"))
    (folder / "chat_template.jinja").write_text(THINKING)
    return folder


@pytest.fixture(scope="module")
def server(model):
    with serve(model, *ONE_THREAD, "--speculate", "off") as server:
        yield server


@pytest.fixture(scope="module")
def pipeline(model):
    with serve(model, *ONE_THREAD, "--pipeline", "2", "--speculate", "4") as server:
        yield server


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_finished_reply_is_valid(server, name):
    # An address cannot end before its @ and a dot.
    more = {TOKENIZER.token_to_id(sign): 9 for sign in '@."' if name == "email"}
    bodies = [constrained(SCHEMAS[name], seed, logit_bias=BIAS | more) for seed in SEEDS]
    texts = finished_texts(server, bodies)
    for text in texts:
        validate(text, SCHEMAS[name])


def test_broken_characters_are_masked(server):
    """These two would start a surrogate, which a reply would show as three characters."""
    bias = {TOKENIZER.token_to_id(byte): 50 for byte in "í¡"}  # 0xED and 0xA1
    schema = STRING | {"minLength": 2, "maxLength": 2}
    [text] = finished_texts(server, [constrained(schema, 0, logit_bias=bias)])
    validate(text, schema)
    assert "\ufffd" not in text


def test_json_object(server):
    # The bias makes most of them empty.
    bodies = [constrained({}, seed, response_format={"type": "json_object"}) for seed in range(40)]
    objects = [json.loads(text) for text in finished_texts(server, bodies)]
    assert all(isinstance(each, dict) for each in objects) and any(objects)


def generate(server, kind, value, seed):
    client = text_generation.Client(server.url, timeout=600)
    grammar = Grammar(type=kind, value=value)
    reply = client.generate("Go:", grammar=grammar, do_sample=True, seed=seed, max_new_tokens=200)
    assert reply.details.finish_reason == "eos_token"
    return reply.generated_text


@pytest.mark.parametrize(
    "regex", [r"(\d{1,3}\.){3}\d{1,3}", "yes|no", r' [α-ω]{2}"\\\n.{3}', r"^\w{2,5}@[^a-z]$"]
)
def test_tgis_regex(server, regex):
    for seed in range(3):
        assert re.fullmatch(regex, generate(server, "regex", regex, seed))


def test_tgis_json(server):
    schema = Cat.model_json_schema()
    for seed, value in enumerate([schema, json.dumps(schema)]):
        validate(generate(server, "json", value, seed), schema)


def test_drafts_and_ranks_change_nothing(model, server, pipeline):
    names = ["nested", "tree", "unicode keys", "unions", "booking", "pattern"]
    bodies = [
        constrained(SCHEMAS[name], seed, temperature=seed % 3, logprobs=2, max_tokens=80)
        for seed, name in enumerate(names)
    ]
    expected = results(server, bodies)
    assert results(pipeline, bodies) == expected
    eagle = ["--drafter", str(DRAFTING / "eagle1"), "--speculate", "7"]
    with serve(model, *ONE_THREAD, *eagle) as eager:
        assert results(eager, bodies) == expected
        for each in (eager, pipeline):
            assert each.metrics()["tandem_draft_accepted_total:grammar"] > 0


def test_a_stream_survives_the_death_of_a_rank(server, pipeline):
    schema = array(Cat.model_json_schema(), minItems=60, maxItems=60)
    body = constrained(schema, 1, max_tokens=4000)
    [stream] = decoding(pipeline, [body])
    os.kill(ranks(pipeline.process.pid)[1], signal.SIGKILL)
    [expected] = results(server, [body])
    assert stream.result() == expected
    validate("".join(choice["text"] for choice in expected[0]), schema)
    assert pipeline.metrics()["tandem_rank_restarts_total"] == 1


@pytest.mark.parametrize("budget", [0, 1, 12])
def test_reasoning_is_free_and_the_answer_is_valid(server, pipeline, budget):
    schema = Cat.model_json_schema()
    for seed in range(3):
        body = constrained(schema, seed, thinking_budget=budget, logit_bias={})
        body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
        plain, drafted = (
            each.post("/v1/chat/completions", body).json()["choices"][0]
            for each in (server, pipeline)
        )
        assert plain == drafted and plain["finish_reason"] == "stop"
        validate(plain["message"]["content"], schema)
        reasoning = plain["message"].get("reasoning_content", "")
        assert "</think>" not in reasoning
        if budget != 1:
            assert bool(reasoning) == bool(budget)


def chain(length, link):
    links = {str(i): link({"$ref": f"#/$defs/{i + 1}"}) for i in range(length)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(length): INTEGER}}


REFUSED = [
    ({"type": "text"}, "must be null, boolean"),
    ({"$ref": "#/$defs/lost"}, "must lead to"),
    ({"anyOf": []}, "must not be empty"),
    ({"allOf": [{"$ref": "#"}]}, "loop"),
    ("(a", "not valid"),
    (INTEGER | {"minimum": 5, "maximum": 4}, "matches nothing"),
    (STRING | {"enum": [1]}, "matches nothing"),
    (STRING | {"enum": ["abc"], "maxLength": 1}, "matches nothing"),
    ({"const": 1, "enum": [2]}, "matches nothing"),
    (STRING | {"anyOf": [INTEGER]}, "matches nothing"),
    (record(a={"$ref": "#"}), "matches nothing"),
    (r"[^\s\S]", "matches nothing"),
    (r"\ud800", "matches nothing"),
    ("a\0b", "matches nothing"),
    # The text that they force is too long.
    (array({"const": 1}, minItems=10**9), "matches nothing"),
    (chain(25, lambda link: record(a=link, b=link)), "matches nothing"),
    (matching("a{1000000000}"), "too big"),
    # They would take too long.
    ({"enum": [f"{i:030}" for i in range(55000)]}, "too long"),
]
# Each stresses a budget.
TAKEN = [
    chain(4000, array),
    record(**{f"k{i}": STRING for i in range(3000)}) | {"required": []},
    record(**{f"k{i}": STRING for i in range(300)}) | {"maxProperties": 300},
    record(**{f"k{i}": INTEGER | {"multipleOf": 999 - i} for i in range(99)}),
    {"properties": {"k" * 900_000: {"anyOf": [{"const": i} for i in range(4000)]}}},
    matching("^.{1,4096}$"),
    r"(\w+\s?){1,100}",
    ".?" * 2000,
]


@pytest.mark.parametrize("value", TAKEN, ids=range(len(TAKEN)))
def test_a_costly_grammar_is_taken(server, value):
    form = {"type": "regex" if isinstance(value, str) else "json", "value": value}
    reply = server.post(
        "/v1/completions", {"prompt": "a", "response_format": form, "max_tokens": 4}
    )
    assert reply.ok, reply.text


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"guided_choice": ["a.b", "é"]}, r"a\.b|é"),
        ({"structured_outputs": {"choice": ["x", "y z"]}}, "x|y z"),
        ({"grammar": 'root ::= "lot " [0-9]{2}'}, r"lot \d\d"),
        ({"guided_grammar": 'root ::= "(" root ")" | "x"'}, r"\(*x\)*"),
    ],
)
def test_choices_and_grammars(server, fields, pattern):
    bodies = [{"prompt": "a", "seed": seed, "max_tokens": 99} | fields for seed in SEEDS]
    assert all(re.fullmatch(pattern, text) for text in finished_texts(server, bodies))


@pytest.mark.parametrize(("value", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_grammar_is_refused(server, value, cause):
    form = {"type": "regex" if isinstance(value, str) else "json", "value": value}
    ours = server.post("/v1/completions", {"prompt": "a", "response_format": form})
    tgis = server.post("/generate", {"inputs": "a", "parameters": {"grammar": form}})
    assert (ours.status_code, tgis.status_code) == (400, 422)
    assert cause in ours.json()["error"]["message"] and cause in tgis.json()["error"]
