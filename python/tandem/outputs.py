"""What `LLM` returns."""

from dataclasses import dataclass


@dataclass(slots=True)
class Logprob:
    """The model's own, before bias, penalties and temperature."""

    logprob: float
    rank: int | None = None  # 1 is the likeliest; None beyond those that were asked for
    decoded_token: str | None = None


@dataclass
class CompletionOutput:
    """One of a prompt's `n` continuations."""

    index: int
    text: str
    token_ids: list[int]  # as generated, with any stop token and the tokens of a stop string
    cumulative_logprob: float | None
    logprobs: list[dict[int, Logprob]] | None  # for each token, by token id
    finish_reason: str  # "stop" or "length"
    stop_reason: int | str | None = None  # which of `stop_token_ids` or `stop`; None for EOS

    def finished(self) -> bool:
        return True


@dataclass
class RequestOutput:
    request_id: str
    prompt: str | None  # None if it was given as token ids
    prompt_token_ids: list[int]
    prompt_logprobs: list[dict[int, Logprob] | None] | None  # nothing predicts the first token
    outputs: list[CompletionOutput]
    num_cached_tokens: int = 0
    finished: bool = True


@dataclass
class EmbeddingOutput:
    embedding: list[float]

    @property
    def hidden_size(self) -> int:
        return len(self.embedding)


@dataclass
class EmbeddingRequestOutput:
    request_id: str
    outputs: EmbeddingOutput
    prompt_token_ids: list[int] | None  # None if the prompt was given as text
    finished: bool = True
