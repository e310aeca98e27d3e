import tempfile
from collections.abc import Iterator

import pytest
import scripted
from program import REAL_MODEL, TINY_MODELS, Server, serve


@pytest.fixture(scope="session", autouse=True)
def own_weight_cache() -> Iterator[None]:
    """Keeps the tests out of the user's."""
    with (
        tempfile.TemporaryDirectory(prefix="tandem-") as folder,
        pytest.MonkeyPatch.context() as env,
    ):
        env.setenv("TANDEM_WEIGHT_CACHE_DIR", folder)
        env.delenv("TANDEM_WEIGHT_CACHE_GIB", raising=False)
        yield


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


@pytest.fixture(scope="session")
def scripted_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[scripted.Scripted]:
    """A model named `scripted` that answers cues as scripted.SCRIPT says, behind API keys."""
    folder = scripted.write_model(tmp_path_factory.mktemp("scripted"))
    with serve(folder, *scripted.FLAGS) as server:
        yield scripted.Scripted(server, folder)
