"""The `tandem serve` process behind an `LLM`."""

import os
import secrets
import signal
import subprocess
import weakref
from collections.abc import Sequence

from ._environment import server_environment
from ._log import ServerLog
from .errors import ServerError

HOST = "127.0.0.1"
SECONDS_TO_STOP = 30  # it may have a prefix cache to write, or ranks to end


class PrivateServer:
    """Ends on close(), when it is collected, and with the process that started it."""

    def __init__(self, program: str, flags: Sequence[str], hf_token: bool | str | None) -> None:
        self.api_key = secrets.token_urlsafe(32)
        self._owner = os.getpid()
        private = [f"--host={HOST}", "--port=0", "--graceful-termination-timeout=0"]
        self._process = subprocess.Popen(
            [program, "serve", *private, f"--exit-with-parent={self._owner}", *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=server_environment(self.api_key, hf_token),
            start_new_session=True,  # Ctrl-C is for the call, and not for the server
        )
        self._finalizer = weakref.finalize(self, _stop, self._process, self._owner)
        try:
            assert self._process.stdout is not None
            self._log = ServerLog(self._process.stdout)
            port = self._log.wait_for_port()
            if port is None:
                raise self.failure("the server closed its log")
        except BaseException:
            self.close()
            raise
        self.port = port

    def close(self) -> None:
        self._finalizer()

    def require_open(self) -> None:
        if not self._finalizer.alive:
            raise ServerError("this LLM is closed")

    def failure(self, symptom: str) -> ServerError:
        """Explains a lost connection, in the server's own words if it has ended."""
        self.require_open()
        if os.getpid() != self._owner:
            return ServerError(symptom)
        try:
            status = self._process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            return ServerError(symptom)
        words = self._log.last_words()
        if status >= 0:
            return ServerError(words or f"the server ended with status {status}")
        cause = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        return ServerError(f"the server was ended by signal {-status}{cause}\n{words}".strip())


def _stop(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() != owner:  # a forked child only borrows the server
        return
    try:
        process.terminate()
        process.wait(timeout=SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()
        process.wait()
