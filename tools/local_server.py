"""Runs `tandem serve` for the length of a check."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TANDEM = Path(__file__).parents[1] / "build/tandem"


@contextmanager
def serve(program: Path, model: str, *flags: str) -> Iterator[str]:
    """Gives the server's address."""
    command = [str(program), "serve", model, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            for line in process.stderr or []:
                log += line
                if match := re.search(r"listening on (http://\S+:\d+)", line):
                    yield match[1]
                    return
            sys.exit(f"{program} did not start:\n{log}")
        finally:
            process.terminate()
