"""The `tandem` command of the wheel."""

import os
import signal
import sys
from typing import NoReturn

from ._program import find_program


def main() -> NoReturn:
    """Replaces this process with the program."""
    # The trainer and the verifier then find the packages that were installed beside this one.
    os.environ.setdefault("TANDEM_PYTHON", sys.executable)
    # Python ignores these, and an ignored signal stays ignored across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        program = find_program()
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
