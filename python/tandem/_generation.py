"""The jobs behind `generate` and `chat`. Both tokenize first, and then complete the token ids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ._client import Job, Refused
from .errors import PromptError
from .outputs import CompletionOutput, Logprob, RequestOutput
from .sampling_params import SamplingParams, StructuredOutputsParams


@dataclass
class Tokenized:
    text: str | None
    ids: list[int]


def tokenize_prompt(index: int, prompt: str | list[int]) -> Job[Tokenized]:
    if not isinstance(prompt, str):
        return Tokenized(None, prompt)
    try:
        return Tokenized(prompt, (yield "/tokenize", {"prompt": prompt})["tokens"])
    except Refused as refusal:
        raise PromptError(index, str(refusal)) from None


def tokenize_chat(index: int, body: Mapping[str, Any]) -> Job[Tokenized]:
    try:
        ids = (yield "/tokenize", body)["tokens"]
        return Tokenized((yield "/detokenize", {"tokens": ids})["prompt"], ids)
    except Refused as refusal:
        raise PromptError(index, str(refusal)) from None


def completion_fields(index: int, params: SamplingParams) -> dict[str, Any]:
    """The body of a request to /v1/completions, without its prompt and model."""
    body = _fields_of(params)
    del body["prompt_logprobs"], body["detokenize"]
    for name in ("logprobs", "prompt_logprobs"):
        if (getattr(params, name) or 0) < 0:
            raise PromptError(index, f"{name} must be at least 0; max_logprobs sets the most")
    if isinstance(params.structured_outputs, StructuredOutputsParams):
        body["structured_outputs"] = _fields_of(params.structured_outputs)
    elif params.structured_outputs is not None:
        raise PromptError(index, "structured_outputs must be a StructuredOutputsParams")
    return body | {
        "max_tokens": -1 if params.max_tokens is None else params.max_tokens,
        "logit_bias": {str(token): bias for token, bias in (params.logit_bias or {}).items()},
        "echo": params.prompt_logprobs is not None,
        # The logprobs name the generated ids, so they are always asked for.
        "logprobs": max(params.logprobs or 0, params.prompt_logprobs or 0),
        "return_tokens_as_token_ids": True,
    }


def complete(
    index: int, request_id: str, prompt: Tokenized, params: SamplingParams, body: Mapping[str, Any]
) -> Job[RequestOutput]:
    try:
        reply = yield "/v1/completions", {**body, "prompt": prompt.ids}
    except Refused as refusal:
        raise PromptError(index, str(refusal)) from None
    echoed = len(prompt.ids) if body["echo"] else 0
    outputs = [_read_choice(choice, echoed, params) for choice in reply["choices"]]
    for output in outputs:
        if output.finish_reason == "stop":
            output.stop_reason = yield from _find_stop_reason(output, params)
        if not params.detokenize:
            output.text = ""
    scores: list[dict[int, Logprob] | None] | None = None
    if params.prompt_logprobs is not None:
        scored = reply["choices"][0]["logprobs"]
        scores = [None, *_read_logprobs(scored, slice(1, echoed), params.prompt_logprobs)]
    cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    return RequestOutput(request_id, prompt.text, prompt.ids, scores, outputs, cached)


def spell_token(token: int) -> Job[str]:
    try:
        return str((yield "/detokenize", {"tokens": [token]})["content"])
    except Refused:  # a model may have more rows than its tokenizer has tokens
        return ""


def all_logprobs(results: Sequence[RequestOutput]) -> Iterator[tuple[int, Logprob]]:
    for result in results:
        for positions in (result.prompt_logprobs, *(each.logprobs for each in result.outputs)):
            for position in positions or ():
                yield from (position or {}).items()


def _fields_of(params: SamplingParams | StructuredOutputsParams) -> dict[str, Any]:
    return {field.name: getattr(params, field.name) for field in fields(params)}


def _token_id(spelling: str) -> int:
    return int(spelling.removeprefix("token_id:"))


def _read_choice(choice: Any, echoed: int, params: SamplingParams) -> CompletionOutput:
    scored, generated = choice["logprobs"], slice(echoed, None)
    ids = [_token_id(token) for token in scored["tokens"][generated]]
    text = choice["text"][scored["text_offset"][echoed] :] if ids else ""
    output = CompletionOutput(choice["index"], text, ids, None, None, choice["finish_reason"])
    if params.logprobs is not None:
        output.logprobs = _read_logprobs(scored, generated, params.logprobs)
        output.cumulative_logprob = sum(scored["token_logprobs"][generated], 0.0)
    return output


def _read_logprobs(scored: Any, part: slice, count: int) -> list[dict[int, Logprob]]:
    """For each position the actual token, and then the `count` likeliest."""
    positions = []
    for actual, top in zip(scored["tokens"][part], scored["top_logprobs"][part], strict=True):
        position = {_token_id(actual): Logprob(top[actual])}
        # They come likeliest first, and the actual token last if it is not among them.
        for rank, token in zip(range(1, count + 1), top, strict=False):
            position[_token_id(token)] = Logprob(top[token], rank)
        positions.append(position)
    return positions


def _find_stop_reason(output: CompletionOutput, params: SamplingParams) -> Job[int | str | None]:
    if params.stop_token_ids is not None and output.token_ids[-1] in params.stop_token_ids:
        return output.token_ids[-1]
    stops = [params.stop] if isinstance(params.stop, str) else params.stop or []
    if params.include_stop_str_in_output or not stops:
        return max(filter(output.text.endswith, stops), key=len, default=None)
    # The reply does not say which string it was, but the tokens go on to spell it.
    try:
        whole = (yield "/detokenize", {"tokens": output.token_ids})["content"]
    except Refused:
        return None
    places = {stop: whole.find(stop, len(output.text)) for stop in stops}
    found = [stop for stop in stops if places[stop] >= 0]
    return min(found, key=lambda stop: (places[stop], len(stop)), default=None)
