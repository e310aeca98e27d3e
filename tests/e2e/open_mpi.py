"""Open MPI 5, which tools/setup.sh installs beside the system's own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from program import TOOLS_CACHE


@contextmanager
def using_version_5() -> Iterator[Path]:
    """Its mpirun gives the ranks its library, which has the ABI of 4.1. Yields its folder."""
    prefix = TOOLS_CACHE / "openmpi5"
    if not (prefix / "installed.txt").exists():
        pytest.skip("Open MPI 5 is missing. `tools/setup.sh hosts` installs it with micromamba")
    with pytest.MonkeyPatch.context() as env:
        env.setenv("PATH", str(prefix / "path"), prepend=os.pathsep)
        yield prefix.resolve()
