"""Runs `tandem serve` for the length of a check."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TANDEM = Path(__file__).parents[1] / "build/tandem"


@contextmanager
def serve(program: Path, model: str, *flags: str, log: list[str] | None = None) -> Iterator[str]:
    """Gives the server's address. `log` gets the later lines of its log, once it has stopped."""
    command = [str(program), "serve", model, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            start = ""
            for line in process.stderr or []:
                start += line
                if match := re.search(r"listening on (http://\S+:\d+)", line):
                    yield match[1]
                    if log is not None:
                        process.terminate()
                        log.extend(process.stderr or [])
                    return
            sys.exit(f"{program} did not start:\n{start}")
        finally:
            process.terminate()
