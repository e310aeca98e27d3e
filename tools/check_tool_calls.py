"""Checks tool calls and reasoning on real models, through the `openai` client.

Each task runs whole and streamed. The check fails if the two differ, or if the client gets anything
but what the model wrote, which is read from the tokens' logprobs. Whether the model chose the right
tool is only reported. It is too slow for CI.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openai
from local_server import TANDEM, serve
from openai.types.chat.chat_completion import Choice
from tool_tasks import QUESTIONS, TASKS, Question, Task

THINKING_MODELS = ["HuggingFaceTB/SmolLM3-3B"]
MODELS = ["ibm-granite/granite-3.1-1b-a400m-instruct", *THINKING_MODELS]
STREAMS = 16
CALL_MARKER = re.compile(r"<\|?tool_call\|?>")
STOP_TOKEN = re.compile(r"<\|(im_end|end_of_text)\|>$")

Call = tuple[str | None, Any]  # a name, unless the model forgot it, and parsed arguments


@dataclass
class Answer:
    """What the client got, and the text of the tokens behind it."""

    raw: str
    reasoning: str
    content: str
    calls: list[tuple[str, str]]
    finish_reason: str

    @classmethod
    def of(cls, choice: Choice) -> "Answer":
        assert choice.logprobs and choice.logprobs.content
        raw = b"".join(bytes(token.bytes or []) for token in choice.logprobs.content)
        calls = [call for call in choice.message.tool_calls or [] if call.type == "function"]
        assert len({call.id for call in calls}) == len(calls)
        return cls(
            raw=STOP_TOKEN.sub("", raw.decode(errors="replace")),
            reasoning=getattr(choice.message, "reasoning_content", None) or "",
            content=choice.message.content or "",
            calls=[(call.function.name, call.function.arguments) for call in calls],
            finish_reason=choice.finish_reason,
        )


@dataclass
class Result:
    name: str
    answer: Answer
    faults: list[str]  # the server's
    right: bool  # the model's


def ask(client: openai.OpenAI, **request: Any) -> tuple[Answer, Answer]:
    """Gives the whole answer and the streamed one."""
    request |= {"temperature": 0, "logprobs": True}
    whole = client.chat.completions.create(**request)
    with client.chat.completions.stream(**request) as stream:
        stream.until_done()
        streamed = stream.current_completion_snapshot
    return Answer.of(whole.choices[0]), Answer.of(streamed.choices[0])


def split_reasoning(raw: str) -> tuple[str, str]:
    if not raw.lstrip().startswith("<think>"):
        return "", raw
    reasoning, _, rest = raw.lstrip().removeprefix("<think>").partition("</think>")
    return reasoning.strip(), rest.lstrip()


def written_calls(text: str) -> list[Call]:
    """Every JSON object with arguments, with or without markup around it."""
    # A backslash that starts no escape stands for itself.
    text = re.sub(r'(\\["\\/bfnrtu])|\\', lambda match: match[1] or "\\\\", text)
    calls = []
    start = 0
    while (start := text.find("{", start)) >= 0:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except ValueError:
            value, end = {}, start + 1
        if "arguments" in value:
            calls.append((value.get("name"), value["arguments"]))
            start = end
        else:
            start += 1
    return calls


def parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def faults_of(whole: Answer, streamed: Answer) -> list[str]:
    reasoning, rest = split_reasoning(whole.raw)
    written = written_calls(rest)
    cut = whole.finish_reason == "length"
    received = [(name, parsed(arguments)) for name, arguments in whole.calls]
    if cut and len(received) == len(written) + 1:
        received.pop()
    same_calls = len(received) == len(written) and all(
        name in (None, got[0]) and arguments == got[1]
        for (name, arguments), got in zip(written, received, strict=True)
    )
    checks = {
        "the stream differs": streamed == whole,
        "the reasoning differs": whole.reasoning == reasoning,
        "the calls differ": same_calls,
        "a call is no JSON": all(isinstance(arguments, dict) for _, arguments in received),
        "a marker is left in the content": not CALL_MARKER.search(whole.content),
        "the content differs": bool(whole.calls) or cut or whole.content == rest,
        "the finish reason is wrong": cut or (whole.finish_reason == "tool_calls") == bool(written),
    }
    return [fault for fault, passed in checks.items() if not passed]


def run_task(client: openai.OpenAI, model: str, task: Task) -> Result:
    thinks = task.thinks and model in THINKING_MODELS
    whole, streamed = ask(
        client,
        model=model,
        messages=task.messages,
        tools=task.tools,
        tool_choice=task.tool_choice,
        max_tokens=700 if thinks else 200,
        extra_body={"chat_template_kwargs": {"enable_thinking": thinks}, "thinking_budget": 500},
    )
    right = [name for name, _ in whole.calls] == task.calls and task.answer in whole.content
    return Result(task.name, whole, faults_of(whole, streamed), right)


def run_question(client: openai.OpenAI, model: str, question: Question) -> Result:
    whole, streamed = ask(
        client,
        model=model,
        messages=[{"role": "user", "content": f"{question.text} Answer in one sentence."}],
        max_tokens=question.budget + 150,
        extra_body={"thinking_budget": question.budget},
    )
    faults = faults_of(whole, streamed)
    if not whole.reasoning or not whole.content:
        faults.append("the reasoning or the answer is missing")
    return Result(question.text, whole, faults, question.answer in whole.content)


def report(title: str, results: Iterable[Result], verbose: bool) -> bool:
    """Returns whether the server made no mistake."""
    seen = []
    for result in results:
        seen.append(result)
        verdict = f"FAILED ({'; '.join(result.faults)})" if result.faults else "ok"
        print(f"{verdict}: {result.name}{'' if result.right else ' (the model errs)'}", flush=True)
        if result.faults or verbose:
            print(f"    {result.answer}")
    intact = sum(not result.faults for result in seen)
    written = sum(len(written_calls(split_reasoning(result.answer.raw)[1])) for result in seen)
    print(
        f"{title}: {intact} of {len(seen)} replies intact; {written} calls written, "
        f"{sum(len(result.answer.calls) for result in seen)} received; "
        f"the model is right in {sum(result.right for result in seen)}",
        flush=True,
    )
    return intact == len(seen)


def check_model(url: str, model: str, verbose: bool) -> bool:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, timeout=3600)
    suites: list[tuple[str, Callable[..., Result], Iterable[Any]]] = [("tools", run_task, TASKS)]
    if model in THINKING_MODELS:
        suites.append(("reasoning", run_question, QUESTIONS))
    with ThreadPoolExecutor(STREAMS) as pool:
        started = [
            (title, [pool.submit(run, client, model, case) for case in cases])
            for title, run, cases in suites
        ]
        passed = [
            report(f"{model}, {title}", (future.result() for future in futures), verbose)
            for title, futures in started
        ]
    return all(passed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--tandem", type=Path, default=TANDEM)
    parser.add_argument("--verbose", action="store_true", help="print every reply")
    arguments = parser.parse_args()
    passed = True
    for model in arguments.models:
        with serve(arguments.tandem, model) as url:
            passed &= check_model(url, model, arguments.verbose)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
