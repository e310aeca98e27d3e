"""Counts the public schemas that Tandem and llguidance take. See docs/performance.md.

A folder holds MaskBench's files, or any JSON files with MCP tools in them.
"""

import argparse
import json
import random
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import quantiles
from typing import Any

from llguidance import LLMatcher
from serving import BUILD
from table import header, row

Json = dict[str, Any]

TOKENIZER = Path(__file__).parent.parent / "tests/fixtures/models/llama"
MOST_EXAMPLE_BYTES = 2000


def cases_in(value: object) -> Iterator[Json]:
    """Each has a question for the probe, and MaskBench's have examples."""
    if isinstance(value, dict) and (tool := value.get("inputSchema", value.get("input_schema"))):
        if isinstance(tool, dict):
            yield {"question": {"arguments": tool}, "tests": []}
    elif isinstance(value, dict) and "schema" in value:
        tests = [
            each
            for each in value.get("tests", [])
            if len(json.dumps(each["data"])) <= MOST_EXAMPLE_BYTES
        ]
        yield {"question": {"schema": value["schema"]}, "tests": tests}
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from cases_in(part)


def llguidance_takes(schema: Json) -> bool:
    """At its most lenient."""
    options = {"coerce_one_of": True, "lenient": True}
    try:
        grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema), overrides=options)  # type: ignore[arg-type]
    except ValueError:
        return False
    return not LLMatcher.validate_grammar(grammar)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=1000, help="drawn at random")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    files = sorted(
        path for path in arguments.folder.rglob("*") if path.suffix in (".json", ".snap")
    )
    files = random.Random(arguments.seed).sample(files, min(arguments.files, len(files)))
    cases = [case for path in files for case in cases_in(json.loads(path.read_bytes()))]

    questions = "".join(
        json.dumps(
            case["question"]
            | {"texts": [json.dumps(each["data"], ensure_ascii=False) for each in case["tests"]]}
        )
        + "\n"
        for case in cases
    )
    command = [BUILD / "tests/grammar/grammar_probe", TOKENIZER]
    output = subprocess.run(
        command, input=questions.encode(), stdout=subprocess.PIPE, check=True
    ).stdout
    counts: Counter[str] = Counter()
    seconds = []
    for case, line in zip(cases, output.splitlines(), strict=True):
        answer = json.loads(line)
        counts["schemas"] += 1
        counts["that llguidance takes"] += llguidance_takes(*case["question"].values())
        counts["that Tandem takes"] += "error" not in answer
        if "error" in answer:
            print("refused:", answer["error"])
            continue
        counts["of those, without a check at the end"] += answer["exact"]
        seconds.append(sum(answer["seconds"]))
        for test, result in zip(case["tests"], answer["texts"], strict=True):
            kind = "valid" if test["valid"] else "invalid"
            counts[f"{kind} examples"] += 1
            counts[f"{kind} examples that get through"] += result["passed"]

    header("", "count")
    for name, count in counts.items():
        row(name, str(count))
    percentiles = quantiles(seconds, n=100, method="inclusive")
    times = (percentiles[49], percentiles[98], max(seconds))
    row("ms to compile: median, 99th percentile, most", ", ".join(f"{1000 * t:.0f}" for t in times))


if __name__ == "__main__":
    main()
