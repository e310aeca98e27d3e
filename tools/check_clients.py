"""Checks LangChain and lm-evaluation-harness against a real model. It is too slow for CI."""

import argparse
import json
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import pydantic
from local_server import TANDEM, serve

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}


class Weather(pydantic.BaseModel):
    """Gives the weather in a city."""

    city: str
    unit: Literal["celsius", "fahrenheit"]


def report(name: str, result: object, passed: bool) -> None:
    print(f"{'ok' if passed else 'FAILED'}: {name}: {result!r}", flush=True)
    if not passed:
        sys.exit(1)


def check_langchain(url: str) -> None:
    # Imported by name, since the environment that checks types lacks it.
    chat = import_module("langchain_openai").ChatOpenAI(
        model=MODEL, base_url=f"{url}/v1", api_key="unused", temperature=0, max_tokens=80
    )
    question = "What is the capital of France?"
    text = chat.invoke(question).content
    report("invoke", text, "Paris" in text)
    pieces = [chunk.content for chunk in chat.stream(question)]
    report("stream", pieces, "".join(pieces) == text)

    question = "What is the weather in Paris?"
    caller = chat.bind_tools([Weather], tool_choice="any", parallel_tool_calls=False)
    [call] = caller.invoke(question).tool_calls
    report("bind_tools", call, Weather(**call["args"]).city == "Paris")
    first, *rest = caller.stream(question)
    [streamed] = sum(rest, first).tool_calls
    report("bind_tools, streamed", streamed, streamed["args"] == call["args"])
    for method in ("json_schema", "function_calling"):
        value = chat.with_structured_output(Weather, method=method).invoke(question)
        report(f"with_structured_output by {method}", value, isinstance(value, Weather))


def write_tasks(folder: Path) -> list[str]:
    """One that is scored by logprobs, and one by generated text."""
    data = folder / "capitals.jsonl"
    rows = [{"country": country, "city": city} for country, city in CAPITALS.items()]
    data.write_text("\n".join(json.dumps(row) for row in rows))
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}, "cache_dir": str(folder / "cache")},
        "test_split": "test",
        "doc_to_text": "The capital of {{country}} is",
    }
    tasks: dict[str, dict[str, Any]] = {
        "choose": {
            "output_type": "multiple_choice",
            "doc_to_choice": list(CAPITALS.values()),
            "doc_to_target": "city",
            "metric_list": [{"metric": "acc"}],
        },
        "generate": {
            "output_type": "generate_until",
            "doc_to_target": " {{city}}",
            "generation_kwargs": {"until": [".", ","], "max_gen_toks": 8, "do_sample": False},
            "metric_list": [{"metric": "exact_match"}],
        },
    }
    for name, task in tasks.items():
        (folder / f"{name}.yaml").write_text(json.dumps({"task": name} | common | task))
    return list(tasks)


def check_harness(url: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tasks = write_tasks(Path(folder))
        results = import_module("lm_eval").simple_evaluate(
            model="local-completions",
            model_args={"model": MODEL, "base_url": f"{url}/v1/completions"},
            tasks=tasks,
            task_manager=import_module("lm_eval.tasks").TaskManager(
                include_path=folder, include_defaults=False
            ),
            batch_size=4,
        )["results"]
    for task, metric in [("choose", "acc"), ("generate", "exact_match")]:
        score = float(results[task][f"{metric},none"])
        report(f"local-completions, {metric}", score, score >= 0.75)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tandem", type=Path, default=TANDEM)
    arguments = parser.parse_args()
    os.environ["HF_DATASETS_OFFLINE"] = "1"  # or it reports each use to its makers
    with serve(arguments.tandem, MODEL) as url:
        check_langchain(url)
        check_harness(url)


if __name__ == "__main__":
    main()
