"""Tandem from Python: `LLM` generates, chats and embeds, with the shapes of vLLM's."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "LLM",
    "CompletionOutput",
    "EmbeddingOutput",
    "EmbeddingRequestOutput",
    "Logprob",
    "PoolingParams",
    "PromptError",
    "RequestOutput",
    "SamplingParams",
    "ServerError",
    "StructuredOutputsParams",
    "TextPrompt",
    "TokensPrompt",
]

if TYPE_CHECKING:
    from .errors import PromptError, ServerError
    from .inputs import TextPrompt, TokensPrompt
    from .llm import LLM
    from .outputs import (
        CompletionOutput,
        EmbeddingOutput,
        EmbeddingRequestOutput,
        Logprob,
        RequestOutput,
    )
    from .sampling_params import PoolingParams, SamplingParams, StructuredOutputsParams

    __version__: str
else:
    # The `tandem` command passes through this file, so nothing is imported before it is used.
    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name in __all__:
            for module in ("errors", "inputs", "outputs", "sampling_params", "llm"):
                if found := getattr(import_module(f".{module}", __name__), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
