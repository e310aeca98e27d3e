"""What `LLM` raises, besides TypeError and ValueError for its own arguments."""


class ServerError(RuntimeError):
    """The private server did not start, has ended, or was closed."""


class PromptError(ValueError):
    """One prompt of a call, or its parameters, could not be served."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index = index
        self.cause = cause

    def __str__(self) -> str:
        return f"prompt {self.index}: {self.cause}"
