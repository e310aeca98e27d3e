"""A Hugging Face hub on loopback, with the real one's redirects and with faults on demand."""

import hashlib
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO_ID = "owner/model"
WEIGHT_FILES = (".safetensors", ".gguf")


def file_hash(name: str, content: bytes) -> str:
    if name.endswith(WEIGHT_FILES):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Seen:
    method: str
    path: str
    at_storage: bool
    authorization: str | None
    range: str | None


class MockHub:
    """Serves one model. Weights redirect to a second origin, as they do to the hub's CDN."""

    def __init__(self) -> None:
        self.commits: dict[str, dict[str, bytes]] = {}
        self.refs: dict[str, str] = {}
        self.token: str | None = None  # if set, the model is gated
        self.expired_token: str | None = None  # is turned away, whatever it asks for
        # A status and headers for each of the next requests whose path has the key in it.
        self.busy: dict[str, list[tuple[int, dict[str, str]]]] = {}
        self.silent = False  # takes requests, and never answers
        self.header_overrides: dict[str, str] = {}  # for the redirects of weights
        # One for each download of weights: "503", "cut", "corrupt", "no ranges" or "stall".
        self.faults: list[str] = []
        self.stalled = threading.Event()
        self.released = threading.Event()
        self.seen: list[Seen] = []
        self._servers = [self._start(at_storage) for at_storage in (False, True)]
        self.url, self.storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)

    def publish(self, files: dict[str, bytes], ref: str = "main") -> str:
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        self.refs[ref] = commit
        return commit

    def weight_downloads(self) -> list[Seen]:
        return [seen for seen in self.seen if seen.at_storage and seen.method == "GET"]

    def close(self) -> None:
        self.released.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def _start(self, at_storage: bool) -> ThreadingHTTPServer:
        handler = type("Handler", (_Handler,), {"hub": self, "at_storage": at_storage})
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server


class _Handler(BaseHTTPRequestHandler):
    hub: MockHub
    at_storage: bool

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        authorization, wanted = self.headers["Authorization"], self.headers["Range"]
        self.hub.seen.append(Seen(self.command, path, self.at_storage, authorization, wanted))
        busy = next((each for part, each in self.hub.busy.items() if part in path and each), None)
        if self.hub.silent:
            self.hub.released.wait()
        elif busy:
            self.reply(*busy.pop(0))
        elif authorization == f"Bearer {self.hub.expired_token}":
            self.reply(401, {})
        elif match := re.fullmatch(f"/api/models/{REPO_ID}/revision/([^/]+)", path):
            self.list_files(unquote(match[1]))
        elif match := re.fullmatch(f"/{REPO_ID}/resolve/([^/]+)/(.+)", path):
            self.redirect(self.hub.refs.get(unquote(match[1]), match[1]), match[2])
        elif match := re.fullmatch("/bytes/([^/]+)/(.+)", path):
            self.send_file(match[1], match[2])
        else:
            self.reply(401, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def reply(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def list_files(self, revision: str) -> None:
        commit = self.hub.refs.get(revision, revision)
        if commit not in self.hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        siblings = [{"rfilename": name} for name in self.hub.commits[commit]]
        self.reply(200, {}, json.dumps({"sha": commit, "siblings": siblings}).encode())

    def redirect(self, commit: str, name: str) -> None:
        if self.hub.token and self.headers["Authorization"] != f"Bearer {self.hub.token}":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        content = self.hub.commits[commit][name]
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{file_hash(name, content)}"'}
        location = f"/bytes/{commit}/{name}"
        if not name.endswith(WEIGHT_FILES):
            return self.reply(307, {**headers, "Location": location}, b"Temporary Redirect")
        headers |= {"X-Linked-Size": str(len(content)), "Location": self.hub.storage_url + location}
        self.reply(302, headers | self.hub.header_overrides, b"Found")

    def send_file(self, commit: str, name: str) -> None:
        content = self.hub.commits[commit][name]
        etag = "the storage's own" if self.at_storage else file_hash(name, content)
        headers = {"X-Repo-Commit": commit, "ETag": f'"{etag}"'}
        fault = self.hub.faults.pop(0) if self.at_storage and self.hub.faults else None
        if fault == "503":
            return self.reply(503, {}, b"Service Unavailable")
        if fault == "corrupt":
            content = content[:-1] + bytes([content[-1] ^ 1])
        status = 200
        if self.headers["Range"] and fault != "no ranges":
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start, end = int(first), int(last) + 1 if last else len(content)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
            status, content = 206, content[start:end]
        if fault not in ("cut", "stall"):
            return self.reply(status, headers, content)
        half = len(content) // 2
        self.reply(status, {**headers, "Content-Length": str(len(content))}, content[:half])
        if fault == "stall":
            self.hub.stalled.set()
            self.hub.released.wait()
