"""The jobs behind `embed`."""

import base64
import struct
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from ._client import Job, Refused
from .errors import PromptError
from .sampling_params import PoolingParams

# A small model embeds a text faster than Python sends a request, so texts share one.
PROMPTS_IN_A_REQUEST = 32


def embedding_jobs(
    prompts: Sequence[str | list[int]], params: Sequence[PoolingParams]
) -> Iterator[Job[list[list[float]]]]:
    first = 0
    for end in range(1, len(prompts) + 1):
        if end in (len(prompts), first + PROMPTS_IN_A_REQUEST) or params[end] != params[first]:
            yield _embed(first, prompts[first:end], params[first])
            first = end


def _embed(
    first: int, prompts: Sequence[str | list[int]], params: PoolingParams
) -> Job[list[list[float]]]:
    body = {"input": prompts, "encoding_format": "base64", **asdict(params)}
    try:
        reply = yield "/v1/embeddings", body
    except Refused as refusal:
        if len(prompts) == 1:
            raise PromptError(first, str(refusal).replace("'input[0]'", "it")) from None
    else:
        return [_decode(each["embedding"]) for each in reply["data"]]
    # One at a time, they show which is at fault, or pass if they were only too large together.
    vectors = []
    for index, prompt in enumerate(prompts, first):
        vectors += yield from _embed(index, [prompt], params)
    return vectors


def _decode(text: str) -> list[float]:
    data = base64.b64decode(text)
    return list(struct.unpack(f"<{len(data) // 4}f", data))
