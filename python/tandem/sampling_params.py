"""The parameters of one prompt. The server checks their ranges, when they are used."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(kw_only=True, slots=True)
class StructuredOutputsParams:
    """Constrains the output from its first token on. Exactly one field is set."""

    json: str | Mapping[str, Any] | None = None  # a JSON schema
    regex: str | None = None
    choice: Sequence[str] | None = None
    grammar: str | None = None  # in GBNF
    json_object: bool | None = None

    def __post_init__(self) -> None:
        forms = (self.json, self.regex, self.choice, self.grammar, self.json_object or None)
        if sum(form is not None for form in forms) != 1:
            raise ValueError("give exactly one of json, regex, choice, grammar and json_object")


# With slots, assigning to a misspelled or unsupported field is an error too.
@dataclass(kw_only=True, slots=True)
class SamplingParams:
    """How a prompt is continued. A penalty or a sampler's setting of None is the checkpoint's."""

    n: int = 1
    temperature: float | None = 1.0
    top_p: float | None = 1.0
    top_k: int | None = 0
    min_p: float | None = 0.0
    typical_p: float | None = 1.0
    presence_penalty: float | None = 0.0
    frequency_penalty: float | None = 0.0
    repetition_penalty: float | None = 1.0
    logit_bias: Mapping[int, float] | None = None
    seed: int | None = None
    stop: str | Sequence[str] | None = None
    stop_token_ids: Sequence[int] | None = None
    ignore_eos: bool = False
    max_tokens: int | None = 16  # None runs to the context's end
    min_tokens: int = 0
    logprobs: int | None = None
    prompt_logprobs: int | None = None
    detokenize: bool = True
    skip_special_tokens: bool = True
    include_stop_str_in_output: bool = False
    structured_outputs: StructuredOutputsParams | None = None

    def clone(self) -> "SamplingParams":
        return copy.deepcopy(self)


@dataclass(kw_only=True, slots=True)
class PoolingParams:
    """How a prompt is embedded."""

    dimensions: int | None = None  # keeps the first values, before they are normalized
    prompt_name: str | None = None  # one of the model's prompts, such as "query"
    truncate_prompt_tokens: int | None = None  # -1 is the model's limit
