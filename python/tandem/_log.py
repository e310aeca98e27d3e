"""Reads the private server's log, and passes on what concerns the user."""

import logging
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

LOGGER = logging.getLogger("tandem")
LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
LINE = re.compile(r"\d{4}-\d\d-\d\d [\d:.]+ (info|warning|error) (.*)")
OF_A_REQUEST = re.compile(r"(request|http) \w+=")
OF_A_WAIT = re.compile(r"downloading |resuming |waiting for another |.*: +\d+% of ")
LISTENING = re.compile(r"listening on http://127\.0\.0\.1:(\d+)")


class ServerLog:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._lines = _read_lines(pipe)
        self._complaints: deque[str] = deque(maxlen=10)
        self._ended = threading.Event()

    def wait_for_port(self) -> int | None:
        """None if the server ends first. Otherwise a thread takes over the rest of the log."""
        # This part is read by the caller, so that a notebook shows it in the caller's cell.
        for line in self._lines:
            if listening := LISTENING.fullmatch(self._pass_on(line)):
                self._complaints.clear()
                threading.Thread(target=self._drain, name="tandem-log", daemon=True).start()
                return int(listening[1])
        self._ended.set()
        return None

    def last_words(self) -> str:
        """The errors of a server that is ending."""
        self._ended.wait(timeout=2)
        return "\n".join(list(self._complaints))

    def _drain(self) -> None:
        for line in self._lines:
            self._pass_on(line)
        self._ended.set()

    def _pass_on(self, line: str) -> str:
        parts = LINE.fullmatch(line)
        if not parts:  # a fatal error, which the user gets as an exception
            self._complaints.append(line.removeprefix("error: "))
            return ""
        level, message = LEVELS[parts[1]], parts[2]
        if level == logging.ERROR:
            self._complaints.append(message)
        if OF_A_REQUEST.match(message):
            LOGGER.debug("%s", message)
        elif level == logging.INFO and OF_A_WAIT.match(message):
            with suppress(OSError, ValueError):  # a closed stderr must not end the reading
                print(message, file=sys.stderr, flush=True)
        else:
            LOGGER.log(level, "%s", message)
        return message


def _read_lines(pipe: IO[bytes]) -> Iterator[str]:
    # A buffered reader's lock would stay taken in a forked child.
    with pipe:
        rest = b""
        while chunk := os.read(pipe.fileno(), 1 << 16):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
        if rest:
            yield rest.decode(errors="replace")
