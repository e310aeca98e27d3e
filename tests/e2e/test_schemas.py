"""Grammars against `jsonschema`, `re` and llguidance, in both directions: all that a grammar admits
is valid, and it admits what is valid."""

import datetime
import enum
import ipaddress
import itertools
import json
import random
import re
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import llguidance
import pydantic
import pytest
import random_schemas
from probe import probing
from program import TINY_MODELS

STRING, INTEGER, NUMBER = ({"type": name} for name in ("string", "integer", "number"))


@pytest.fixture(scope="module")
def ask():
    with probing() as ask:
        yield ask


def exact_number(text):
    number = Decimal(text)
    return int(number) if number == number.to_integral_value() else number


def is_valid(text, schema):
    """With floats, 19.99 would be no multiple of 0.01."""
    exact = json.loads(json.dumps(schema), parse_float=exact_number)
    return jsonschema.validators.validator_for(exact)(exact).is_valid(
        json.loads(text, parse_float=exact_number)
    )


def is_at_fault(text, schema):
    objects = []
    json.loads(text, object_pairs_hook=objects.append)
    return any(len(dict(pairs)) < len(pairs) for pairs in objects) or not is_valid(text, schema)


def verdicts(ask, texts, stage="passed", **source):
    answer = ask(texts=texts, **source)
    assert "error" not in answer, (source, answer)
    return [each[stage] for each in answer["texts"]]


def check_both_ways(ask, schema, values, seed=0, layout="schema"):
    """Returns how many values were valid, and how many random outputs finished."""
    texts = [random_schemas.spellings(value)[:48] for value in values]
    answer = ask(**{layout: schema}, texts=list(itertools.chain(*texts)), walks=6, seed=seed)
    valid = [is_valid(own[0], schema) for own in texts]
    if "error" in answer:
        assert "matches nothing" in answer["error"] and not any(valid), (schema, answer)
        return 0, 0
    results = iter(answer["texts"])
    for own, expected in zip(texts, valid, strict=True):
        passed = [each["passed"] for each in itertools.islice(results, len(own))]
        assert any(passed) == expected or (expected and len(own) == 48), (schema, own[0])
    for walk in answer["walks"]:
        # Python's `.` and `$` differ from ECMA-262's at line ends, and doubles have 15 digits.
        if not re.search(
            r"\\[nr]|\\u(000[aAdD]|202[89])|[\u2028\u2029]|[\d.]{15}|\d[eE]", walk["text"]
        ):
            assert (
                is_valid(walk["text"], schema)
                if walk["passed"]
                else is_at_fault(walk["text"], schema)
            ), (schema, walk)
    return sum(valid), len(answer["walks"])


@pytest.mark.parametrize("batch", range(4))
def test_random_schemas(ask, batch):
    counts = []
    for seed in range(60 * batch, 60 * (batch + 1)):
        draw = random.Random(seed)
        schema = random_schemas.schema(draw)
        values = [random_schemas.value(draw) for _ in range(25)]
        if seed % 3:
            counts.append(check_both_ways(ask, schema, values, seed))
        else:
            holder = {"type": "object", "properties": {"a": schema}, "required": ["a"]}
            counts.append(
                check_both_ways(ask, holder, [{"a": each} for each in values], seed, "arguments")
            )
    assert min(map(sum, zip(*counts, strict=True))) > 150


def test_random_regexes(ask):
    matched = 0
    for seed in range(150):
        draw = random.Random(seed)
        regex = random_schemas.regex(draw)
        texts = ["".join(draw.choices('aabé1"\\\t', k=draw.randrange(5))) for _ in range(30)]
        whole = ask(regex=regex, texts=texts, walks=3, seed=seed)
        reference = re.compile(regex.replace("$", r"\Z"), re.ASCII | re.DOTALL)
        expected = [bool(reference.fullmatch(text)) for text in texts]
        assert [each["admitted"] for each in whole.get("texts", [])] == expected or (
            "error" in whole and not any(expected)
        ), regex
        assert all(
            reference.fullmatch(walk["text"])
            for walk in whole.get("walks", [])
            if len(walk["text"]) < 16
        ), regex
        matched += sum(expected)

        schema = {"type": ["string", "null"], "pattern": regex, "minLength": 1, "maxLength": 3}
        escaped = [json.dumps(text, ensure_ascii=bool(seed % 2)) for text in texts]
        expected = [bool(reference.search(text)) and 1 <= len(text) <= 3 for text in texts]
        assert verdicts(ask, escaped, "admitted", schema=schema) == expected, regex
    assert matched > 300


def test_numbers_at_their_bounds(ask):
    bounds = [0, 1, -1, 17, 0.5, -0.025, 1e-9, 1230, 99.99, 2**63, -(2**53), 1.5e30]
    for seed in range(60):
        draw = random.Random(seed)
        low, high = sorted(draw.sample(bounds, 2))
        schema = {"type": draw.choice(["integer", "number", "number"])}
        schema |= {draw.choice(["minimum", "exclusiveMinimum"]): low, "maximum": high}
        near = [
            Decimal(str(each)) * (1 + Decimal(step))
            for each in bounds
            for step in ("0", "0.001", "-0.001")
        ]
        texts = [f"{each.normalize():f}" for each in near]
        if schema["type"] == "number":
            texts += [f"{each:e}" for each in near if each]
        answer = ask(schema=schema, texts=texts, walks=8, seed=seed)
        expected = [is_valid(text, schema) for text in texts]
        assert [each["admitted"] for each in answer.get("texts", [])] == expected or not any(
            expected
        ), schema
        assert all(is_valid(walk["text"], schema) for walk in answer.get("walks", [])), schema


@pytest.mark.parametrize(("least", "most"), [(0, 5), (1, 60), (70, 300), (2000, 2083)])
def test_lengths_count_characters(ask, least, most):
    draw = random.Random(most)
    sizes = [max(least - 1, 0), least, least + 1, most - 1, most, most + 1]
    words = [" the", " and", '"', "\n", "é", "🦉", "\\", "/", "    "]
    texts = ["".join(draw.choices(words, k=size))[:size] for size in sizes]
    schema = STRING | {"minLength": least, "maxLength": most}
    for ascii_only in (False, True):
        escaped = [json.dumps(text, ensure_ascii=ascii_only) for text in texts]
        assert verdicts(ask, escaped, "admitted", schema=schema) == [
            least <= size <= most for size in sizes
        ]
    assert verdicts(ask, texts, "admitted", regex=f".{{{least},{most}}}") == [
        least <= size <= most for size in sizes
    ]


@pytest.mark.parametrize("optional", [2, 5, 40])
def test_members_come_in_any_order(ask, optional):
    names = ["first", "second", *(f"key{i}" for i in range(optional))]
    schema = {"properties": dict.fromkeys(names, INTEGER), "required": names[:2]}
    orders = list(itertools.permutations([*names[:3], names[-1]], 3))
    texts = [json.dumps(dict.fromkeys(order, 1)) for order in orders]
    required = [[name for name in order if name in names[:2]] for order in orders]
    assert verdicts(ask, texts, arguments=schema) == [len(each) == 2 for each in required]
    assert verdicts(ask, texts, schema=schema) == [each == names[:2] for each in required]
    twice = '{"first": 1, "second": 1, "key0": 1, "key1": 1, "key0": 2}'
    assert (
        verdicts(ask, [twice], schema=schema) == verdicts(ask, [twice], arguments=schema) == [False]
    )


def test_formats_tell_branches_apart(ask):
    schema = {"oneOf": [STRING | {"format": "ipv4"}, STRING | {"format": "ipv6"}]}
    assert verdicts(ask, ['"10.0.0.1"', '"::1"', '"a"'], schema=schema) == [True, True, False]


DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
BESIDE_REFERENCE = {
    "$ref": "#/definitions/a~1b%20c",
    "maximum": 5,
    "definitions": {"a/b c": INTEGER},
}


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        (
            DRAFT_4
            | NUMBER
            | {"minimum": 1, "exclusiveMinimum": True, "maximum": 2, "exclusiveMaximum": False},
            [1, 2],
        ),
        (
            DRAFT_7 | {"type": "array", "items": [STRING], "additionalItems": INTEGER},
            [["a", 1], ["a", "b"], [1]],
        ),
        (DRAFT_7 | {"type": "object", "dependencies": {"a": ["b"]}}, [{"a": 1}, {"a": 1, "b": 2}]),
        (DRAFT_7 | BESIDE_REFERENCE, [9, "a"]),
        (BESIDE_REFERENCE, [9, 5]),
        (
            {
                "$id": "https://a.example/x/y",
                "$ref": "../z#n",
                "$defs": {"z": {"$id": "/z", "$anchor": "n"} | STRING},
            },
            ["a", 1],
        ),
        (
            DRAFT_2019
            | {"$recursiveAnchor": True, "type": "array", "items": {"$recursiveRef": "#"}},
            [[[], [[]]], [1]],
        ),
        (
            {
                "type": "object",
                "allOf": [{"properties": {"a": INTEGER}}],
                "unevaluatedProperties": STRING,
            },
            [{"a": 1, "b": "x"}, {"a": 1, "b": 1}],
        ),
        ({"type": "array", "prefixItems": [INTEGER], "unevaluatedItems": False}, [[1], [1, 2]]),
        (
            {"type": "array", "contains": INTEGER, "minContains": 2, "maxContains": 2},
            [[1, "a", 2], [1], [1, 2, 3]],
        ),
        (
            {"type": "object", "properties": {"next": {"$ref": "#"}, "old": False}},
            [{"next": {}}, {"next": {"old": 1}}],
        ),
        ({"anyOf": [{"not": {}}, STRING]}, ["a", 1]),
        (STRING | {"pattern": r"\bcat\b"}, ["a cat", "cats"]),
        (STRING | {"pattern": "(a|b)*a(a|b){20}$"}, ["a" * 21, "b" * 21]),
        (
            STRING | {"maxLength": 20000, "pattern": "^a{10000,}"},
            ["a" * 10000, "a" * 9999, "a" * 20001],
        ),
        (INTEGER | {"multipleOf": 86400}, [172800, 172801]),
    ],
)
def test_drafts_and_keywords(ask, schema, values):
    valid, _ = check_both_ways(ask, schema, values)
    assert 0 < valid < len(values)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Node(pydantic.BaseModel):
    kind: Literal["node"]
    children: list["Node"] = []


class Leaf(pydantic.BaseModel):
    kind: Literal["leaf"]


def limited(kind, **limits):
    return Annotated[kind, pydantic.Field(**limits)]


PYDANTIC_VALUES = [
    (set[str], {"a", "b"}),
    (dict[Colour, int], {Colour.RED: 1}),
    (dict[limited(str, pattern="^x-"), float], {"x-a": 1e-9}),
    (tuple[int, ...], (1, 2)),
    (tuple[Colour, bool | None], (Colour.GREEN, None)),
    (Decimal, Decimal("-1.50")),
    (limited(Decimal, max_digits=5, decimal_places=2), Decimal("123.45")),
    (limited(float, gt=0, lt=1), 1e-5),
    (limited(float, multiple_of=0.5), 2.5),
    (limited(int, ge=0, le=2**64 - 1), 2**64 - 1),
    (limited(str, pattern=r"^\p{Lu}", max_length=9), 'Ü "x"\n'),
    (pydantic.HttpUrl, "https://user@[::1]:80/a%20b?c=d#e"),
    (uuid.UUID, uuid.UUID(int=2**100)),
    (datetime.date, datetime.date(2024, 2, 29)),
    (pydantic.AwareDatetime, datetime.datetime(2000, 1, 2, 3, 4, 5, 6, datetime.UTC)),
    (datetime.timedelta, datetime.timedelta(days=3, seconds=61)),
    (ipaddress.IPv6Address, ipaddress.IPv6Address("2001:db8::1")),
    (limited(Node | Leaf, discriminator="kind"), Node(kind="node", children=[Node(kind="node")])),
]


@pytest.mark.parametrize(("kind", "value"), PYDANTIC_VALUES, ids=range(len(PYDANTIC_VALUES)))
def test_what_pydantic_writes_is_admitted(ask, kind, value):
    adapter = pydantic.TypeAdapter(kind)
    text = json.dumps(adapter.dump_python(adapter.validate_python(value), mode="json"))
    assert verdicts(ask, [text], schema=adapter.json_schema()) == [True]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("date", datetime.date.fromisoformat),
        ("date-time", datetime.datetime.fromisoformat),
        ("ipv4", ipaddress.IPv4Address),
        ("ipv6", ipaddress.IPv6Address),
        ("uuid", uuid.UUID),
    ],
)
def test_python_reads_what_a_format_admits(ask, name, read):
    walks = ask(schema=STRING | {"format": name}, walks=200)["walks"]
    assert len([read(json.loads(walk["text"])) for walk in walks]) > 100


def test_llguidance_agrees_where_it_takes_the_schema(ask):
    tokenizer = llguidance.LLTokenizer(str(TINY_MODELS / "llama" / "tokenizer.json"))
    compared = 0
    for seed in range(300):
        draw = random.Random(seed)
        schema = {"allOf": [random_schemas.schema(draw, 1)]}
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
        if llguidance.LLMatcher.validate_grammar(grammar):
            continue
        # It spells numbers without exponents, and has an order for keys.
        texts = [
            json.dumps(each, ensure_ascii=False)
            for each in [*random_schemas.STRINGS, *random_schemas.NUMBERS[:-1], None, [], [1, "a"]]
        ]
        answer = ask(schema=schema, texts=texts)
        for text, ours in zip(texts, answer.get("texts", []), strict=False):
            matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
            theirs = matcher.consume_tokens(tokenizer.tokenize_str(text)) and matcher.is_accepting()
            # Where they differ, `jsonschema` decides.
            assert ours["passed"] in (theirs, is_valid(text, schema)), (schema, text)
            compared += ours["passed"] == theirs
    assert compared > 1000


def test_gbnf(ask):
    grammar = r"""
        # A comment, and rules that are used before they are defined.
        root ::= sum (";" sum){0,2} tail?
        sum ::= term ([-+] term)*
        term ::= [0-9]+ | "(" sum ")" |
            "\u00e9\"" [^a-z\]]
        tail ::= "\n" .{2} | endless
        endless ::= "x" endless
    """
    good = ["1", "(1+22)-3;4;5", 'é"[', "1\nab"]
    bad = ["", "1;2;3;4", "(1", 'é"]', "1\na", "1x"]
    assert verdicts(ask, good + bad, gbnf=grammar) == [True] * len(good) + [False] * len(bad)
    for text, cause in [
        ("a ::= b", "no rule"),
        ('root ::= "a', "early end"),
        ("root ::= root", "matches nothing"),
        ('\nroot ::= "a"{3,2}', "line 2"),
    ]:
        assert cause in ask(gbnf=text)["error"]
