"""The forms of a prompt."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from .errors import PromptError


class TextPrompt(TypedDict):
    prompt: str


class TokensPrompt(TypedDict):
    prompt_token_ids: Sequence[int]


Prompt = str | TextPrompt | TokensPrompt
Message = Mapping[str, Any]


def read_prompts(prompts: Prompt | Iterable[Prompt]) -> list[str | list[int]]:
    """Each prompt as its text or its token ids."""
    listed = [prompts] if isinstance(prompts, str | Mapping) else prompts
    return [_read_prompt(index, prompt) for index, prompt in enumerate(listed)]


def _read_prompt(index: int, prompt: object) -> str | list[int]:
    if isinstance(prompt, str):
        return prompt
    if not isinstance(prompt, Mapping):
        forms = "a string, {'prompt': ...} or {'prompt_token_ids': [...]}"
        raise PromptError(index, f"it must be {forms}, not {type(prompt).__name__}")
    if unknown := sorted(map(repr, prompt.keys() - {"prompt", "prompt_token_ids"})):
        raise PromptError(index, f"{', '.join(unknown)} is not supported")
    if "prompt_token_ids" in prompt:
        try:
            ids = [operator.index(token) for token in prompt["prompt_token_ids"]]
        except TypeError:
            ids = []
        if not ids:
            raise PromptError(index, "'prompt_token_ids' must be a list of one or more integers")
        return ids
    if not isinstance(text := prompt.get("prompt"), str):
        raise PromptError(index, "'prompt' must be a string")
    return text


def read_conversations(messages: Iterable[Message] | Iterable[Sequence[Message]]) -> list[Any]:
    if isinstance(messages, str | Mapping):
        raise TypeError("messages must be a list of messages, or a list of such lists")
    listed = list(messages)
    return [listed] if listed and isinstance(listed[0], Mapping) else listed
