"""Finds the compiled program."""

import os


def find_program() -> str:
    named = os.environ.get("TANDEM_PROGRAM")
    path = os.path.abspath(named or os.path.join(os.path.dirname(__file__), "libexec", "tandem"))
    if os.path.isfile(path) and os.access(path, os.X_OK):
        return path
    if named:
        raise FileNotFoundError(
            f"TANDEM_PROGRAM names {path}, which is no program. Correct it, or unset it"
        )
    raise FileNotFoundError(
        f"the program {path} is missing. Install Tandem's wheel again, or set TANDEM_PROGRAM to a "
        "built one"
    )
