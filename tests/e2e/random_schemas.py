"""Seeded schemas, values and regular expressions, from few enough parts that they often match."""

import itertools
import json

KEYS = ["a", "b", "ab"]
STRINGS = ["", "a", "b", "ab", "ba", "aab", 'a"', "\\\t", "é🦉", "abab1"]
NUMBERS = [0, 1, -1, 2, 3, 6, 10, 100, -20, 0.5, -1.25, 0.03, 19.99, 1.5e-07]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["^a", "b$", "a+b", "^[ab]{2,3}$", "^[^a]*$", "^(?!ab)", "^(.)\\1", "é|1"]


def value(draw, depth=2):
    kind = draw.randrange(7 if depth else 5)
    if kind == 5:
        return [value(draw, depth - 1) for _ in range(draw.randrange(4))]
    if kind == 6:
        return {key: value(draw, depth - 1) for key in draw.sample(KEYS, draw.randrange(4))}
    return draw.choice([[None, True, False], STRINGS, STRINGS, NUMBERS, NUMBERS][kind])


def schema(draw, depth=2):
    """It names its types, and says whether it takes other properties, so no default narrows it."""
    if draw.random() < 0.1:
        return draw.random() < 0.8

    def part():
        return schema(draw, depth - 1)

    def parts():
        return [part() for _ in range(draw.randint(1, 3))]

    def count():
        return draw.randrange(4)

    def scalar():
        return value(draw, 0)

    makers = {
        "enum": lambda: [scalar() for _ in range(8)],
        "multipleOf": lambda: draw.choice([2, 3, 10, 0.5, 0.01, 0.25]),
        "pattern": lambda: draw.choice(PATTERNS),
        "uniqueItems": lambda: True,
        "required": lambda: draw.sample(KEYS, draw.randint(1, 2)),
        "dependentRequired": lambda: {draw.choice(KEYS): [draw.choice(KEYS)]},
    }
    for bound in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[bound] = lambda: draw.choice(NUMBERS)
    for side, what in itertools.product(("min", "max"), ("Length", "Items", "Properties")):
        makers[side + what] = count
    if depth:
        makers |= dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], parts)
        makers |= dict.fromkeys(["not", "if", "then", "else", "items", "contains"], part)
        makers |= dict.fromkeys(["additionalProperties", "propertyNames"], part)
        makers["properties"] = lambda: {key: part() for key in draw.sample(KEYS, count())}
        makers["patternProperties"] = lambda: {draw.choice(PATTERNS): part()}
        makers["dependentSchemas"] = lambda: {draw.choice(KEYS): part()}
    made = {name: makers[name]() for name in draw.sample(list(makers), draw.randint(1, 7))}
    types = draw.sample(TYPES, draw.choice([1, 3, 5]))
    return {"type": types, "additionalProperties": True} | made


def spellings(item):
    """Its JSON texts, with the keys in every order."""
    if isinstance(item, list):
        return [f"[{', '.join(parts)}]" for parts in itertools.product(*map(spellings, item))]
    if not isinstance(item, dict):
        return [json.dumps(item, ensure_ascii=False)]
    members = [[f'"{key}": {text}' for text in spellings(part)] for key, part in item.items()]
    orders = itertools.permutations(members)
    return [f"{{{', '.join(parts)}}}" for order in orders for parts in itertools.product(*order)]


def regex(draw, depth=2):
    def piece():
        if draw.random() < 0.1:
            return draw.choice("^$")
        atoms = ["a", "b", "é", ".", "[ab]", "[^a]", r"\d", r"\W", '"', r"\\", r"[\t-\x22]"]
        atom = (
            f"({regex(draw, depth - 1)})" if depth and draw.random() < 0.3 else draw.choice(atoms)
        )
        return atom + draw.choice(["", "", "", "?", "*", "+", "{2}", "{0,2}", "{2,}", "+?"])

    return "|".join(
        "".join(piece() for _ in range(draw.randint(1, 3))) for _ in range(draw.randint(1, 2))
    )
