"""Runs many exchanges with the private server at once, on the caller's thread.

A job is a generator: it yields a request, is sent the reply, and returns its result. With neither
threads nor an event loop, this works in a notebook, and any exception, KeyboardInterrupt included,
closes the connections, which cancels their requests.
"""

import json
import resource
import selectors
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any, Generic, TypeVar

from ._server import HOST, PrivateServer

Result = TypeVar("Result")
Request = tuple[str, Mapping[str, Any] | None]  # a route, and a body unless it is a GET
Job = Generator[Request, Any, Result]

SECONDS_TO_RETRY = 0.1


class Refused(Exception):
    """Is raised inside a job, in place of a reply."""


@dataclass
class _Running(Generic[Result]):
    index: int
    job: Job[Result]
    connection: HTTPConnection  # which knows nothing of proxies
    route: str = ""
    body: bytes | None = None
    reuses_socket: bool = False


def run_jobs(
    server: PrivateServer,
    jobs: Iterable[Job[Result]],
    most_at_once: int = 1,
    on_result: Callable[[Result], None] = lambda result: None,
) -> list[Result]:
    """The jobs' results, in order."""
    server.require_open()
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    pool = _Pool(server, max(1, min(most_at_once, descriptors // 2)), on_result)
    try:
        return pool.run(jobs)
    finally:
        pool.close()


class _Pool(Generic[Result]):
    def __init__(
        self, server: PrivateServer, size: int, on_result: Callable[[Result], None]
    ) -> None:
        self._server = server
        self._on_result = on_result
        self._connections = [HTTPConnection(HOST, server.port) for _ in range(size)]
        self._free = list(self._connections)
        self._selector = selectors.DefaultSelector()
        self._turned_away: list[_Running[Result]] = []
        self._results: dict[int, Result] = {}

    def run(self, jobs: Iterable[Job[Result]]) -> list[Result]:
        unstarted = enumerate(jobs)
        retry_at = 0.0
        while True:
            if self._turned_away and time.monotonic() >= retry_at:
                again, self._turned_away = self._turned_away, []
                for running in again:
                    self._send(running)
                retry_at = time.monotonic() + SECONDS_TO_RETRY
            while self._free and not self._turned_away and (job := next(unstarted, None)):
                self._advance(_Running(*job, self._free.pop()), None)
            if len(self._free) == len(self._connections):
                return [self._results[index] for index in range(len(self._results))]
            # The timeout also lets Python see an interrupt that woke another thread.
            for key, _ in self._selector.select(SECONDS_TO_RETRY):
                self._selector.unregister(key.fileobj)
                self._receive(key.data)

    def close(self) -> None:
        self._selector.close()
        for connection in self._connections:
            connection.close()

    def _advance(self, running: _Running[Result], reply: object) -> None:
        job = running.job
        try:
            route, body = job.throw(reply) if isinstance(reply, Refused) else job.send(reply)
        except StopIteration as end:
            self._results[running.index] = end.value
            self._free.append(running.connection)
            self._on_result(end.value)
            return
        try:
            running.route, running.body = route, None if body is None else _encode(body)
        except (TypeError, ValueError) as error:
            return self._advance(running, Refused(str(error)))
        self._send(running)

    def _send(self, running: _Running[Result]) -> None:
        method = "GET" if running.body is None else "POST"
        headers = {"Authorization": f"Bearer {self._server.api_key}"}
        running.reuses_socket = running.connection.sock is not None
        try:
            running.connection.request(method, running.route, running.body, headers)
        except OSError as error:
            return self._reconnect(running, error)
        self._selector.register(running.connection.sock, selectors.EVENT_READ, running)

    def _receive(self, running: _Running[Result]) -> None:
        # The server writes a reply whole, so reading it does not wait for the model.
        try:
            with running.connection.getresponse() as response:
                status, reply = response.status, json.loads(response.read())
        except (OSError, HTTPException) as error:
            return self._reconnect(running, error)
        if status == HTTPStatus.OK:
            self._advance(running, reply)
        elif status == HTTPStatus.TOO_MANY_REQUESTS:
            self._turned_away.append(running)
        else:
            self._server.require_open()
            fault = reply["error"]  # in OpenAI's shape or in TGI's
            message = fault["message"] if isinstance(fault, dict) else fault
            self._advance(running, Refused(message.removeprefix("Input validation error: ")))

    def _reconnect(self, running: _Running[Result], error: Exception) -> None:
        # The server closes a silent connection, as when this process was suspended. Every request
        # has a seed, so sending it again changes nothing.
        if not running.reuses_socket:
            raise self._server.failure(f"the connection to the server broke: {error}") from None
        running.connection.close()
        self._send(running)


def _encode(body: Mapping[str, Any]) -> bytes:
    return json.dumps(body, separators=(",", ":"), allow_nan=False, default=_plain).encode()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers and arrays
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range | set | frozenset):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent as JSON")


def fetch(route: str) -> Job[Any]:
    return (yield route, None)
