from collections.abc import Iterator

import pytest
from program import REAL_MODEL, TINY_MODELS, Server, serve


@pytest.fixture(scope="session")
def tiny_server() -> Iterator[Server]:
    """A tiny Llama with a 256-token context, which also answers to the name `tiny`."""
    flags = ["--max-total-tokens", "256", "--served-model-name", "tiny"]
    with serve(TINY_MODELS / "llama", *flags) as server:
        yield server


@pytest.fixture(scope="session")
def real_server() -> Iterator[Server]:
    """A real instruct model from the hub, with default flags."""
    with serve(REAL_MODEL) as server:
        yield server
