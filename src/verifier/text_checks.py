"""Tokens and chat prompts, against transformers' tokenizer. It needs no torch."""

import json
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from findings import Finding, Json, Verdict
from reference import Reference
from samples import CHATS, texts_to_show
from transformers import AutoTokenizer, PreTrainedTokenizerFast


def load_tokenizer(reference: Reference) -> Any:
    with reference.attempt("load the tokenizer"):
        return AutoTokenizer.from_pretrained(reference.location, **reference.options)


def load_stored_tokenizer(reference: Reference) -> Any:
    """tokenizer.json as it is, or None. A model's class may replace its stages with its own."""
    if reference.is_gguf:
        return None
    try:
        return PreTrainedTokenizerFast.from_pretrained(reference.location, **reference.options)
    except Exception:  # as where there is no such file
        return None


def first_difference(ours: Sequence[Any], theirs: Sequence[Any]) -> int:
    unequal = (i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    return next(unequal, min(len(ours), len(theirs)))


def side_by_side(ours: object, theirs: object) -> list[str]:
    return [f"  Tandem:       {ours!r}", f"  transformers: {theirs!r}"]


def show_tokens(name: str, ours: list[int], theirs: list[int], tokenizer: Any) -> list[str]:
    at = first_difference(ours, theirs)
    spelled = tokenizer.convert_ids_to_tokens(theirs[at : at + 6])
    return [
        f"{name}: from token {at}, where transformers has {spelled!r}",
        *side_by_side(ours[at : at + 6], theirs[at : at + 6]),
    ]


def check_tokens(trace: Json, tokenizer: Any, stored: Any) -> Finding:
    details, differing, departing = [], 0, 0
    for name, ours in trace["texts"].items():
        if (theirs := tokenizer.encode(ours["text"])) == ours["tokens"]:
            continue
        if stored is not None and stored.encode(ours["text"]) == ours["tokens"]:
            departing += 1
        else:
            differing += 1
        details += show_tokens(name, ours["tokens"], theirs, tokenizer)
    texts = len(trace["texts"])
    if differing:
        summary = f"in {differing + departing} of {texts} texts"
        return Finding("tokens", Verdict.DIFFERS, summary, details)
    summary = (
        f"{texts} texts, {sum(len(each['tokens']) for each in trace['texts'].values())} tokens"
    )
    if departing:
        summary += (
            f", as transformers reads tokenizer.json. Its class {type(tokenizer).__name__} "
            f"departs from that file in {departing} of them"
        )
    return Finding("tokens", Verdict.AGREES, summary, details)


def with_spelled_arguments(messages: list[Json]) -> list[Json]:
    messages = deepcopy(messages)
    for message in messages:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return messages


def render(chat: Json, tokenizer: Any) -> str | None:
    """None if the template refuses the chat. Some take a call's arguments only as text."""
    for messages in (chat["messages"], with_spelled_arguments(chat["messages"])):
        try:
            text = tokenizer.apply_chat_template(
                messages,
                tools=chat.get("tools"),
                add_generation_prompt=True,
                tokenize=False,
                **chat.get("chat_template_kwargs", {}),
            )
        except Exception:  # a template may raise anything
            continue
        return str(text)
    return None


def compare_chat(name: str, ours: Json, text: str, tokenizer: Any, stored: Any) -> list[str]:
    if "error" in ours:
        return [f"{name}: Tandem refuses it: {ours['error']}"]
    if ours["text"] != text:
        at = first_difference(ours["text"], text)
        around = slice(max(at - 20, 0), at + 50)
        return [f"{name}: from character {at}", *side_by_side(ours["text"][around], text[around])]
    tokens = tokenizer.encode(text, add_special_tokens=False)
    as_stored = tokens if stored is None else stored.encode(text, add_special_tokens=False)
    if ours["tokens"] in (tokens, as_stored):
        return []
    return show_tokens(f"{name}, with the same text", ours["tokens"], tokens, tokenizer)


def check_template(trace: Json, tokenizer: Any, stored: Any) -> Finding:
    if not tokenizer.chat_template:
        if trace["can_chat"]:
            return Finding("template", Verdict.DIFFERS, "transformers finds none, but Tandem does")
        return Finding("template", Verdict.SKIPPED, "the checkpoint has none")
    compared, repaired, differences = [], [], []
    for name, chat in CHATS.items():
        text = render(chat, tokenizer)
        # Tandem rewrites a chat that the template refuses or loses a part of, on purpose.
        if text is None or not all(each in text for each in texts_to_show(chat)):
            repaired.append(name)
            continue
        compared.append(name)
        if lines := compare_chat(name, trace["chats"][name], text, tokenizer, stored):
            differences.append(lines)
    details = [line for lines in differences for line in lines]
    if repaired:
        details.append(f"not compared, since the template cannot show it: {', '.join(repaired)}")
    if differences:
        summary = f"in {len(differences)} of {len(compared)} chats"
        return Finding("template", Verdict.DIFFERS, summary, details)
    if not compared:
        return Finding("template", Verdict.FAILED, "transformers renders none of the chats")
    return Finding("template", Verdict.AGREES, ", ".join(compared), details)
