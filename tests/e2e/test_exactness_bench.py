"""`tandem bench --exactness`, on Tandem and on mock servers that are not exact."""

import json
import math
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from program import TINY_MODELS, serve, tandem
from test_gpu import emulated

TINY = TINY_MODELS / "llama"


def bench(*flags, **options):
    result = tandem("bench", "--exactness", "--json", "--output-tokens=12", *flags, **options)
    assert result.stdout, result.stderr
    return result.returncode, {row["way"]: row for row in json.loads(result.stdout)["ways"]}


def test_every_way_is_taken_and_gives_the_same_hashes():
    status, ways = bench(TINY, "--isa=scalar", "--pipeline=2", env=emulated())
    assert status == 0
    assert set(ways) >= {
        "alone",
        "batched",
        "cached",
        "chunked",
        "drafted",
        "scalar",
        "cuda:0",
        "ranks",
    }
    hashes = ways["alone"]["hashes"]
    assert len(set(hashes)) == 5
    assert all(row["hashes"] == hashes for row in ways.values())
    assert int(ways["cached"]["evidence"].split()[0]) > 0
    accepted, _, drafted = ways["drafted"]["evidence"].split()[:3]
    assert 0 < int(accepted) < int(drafted)
    # Another precision rounds otherwise, which every hash must show.
    assert not set(bench(TINY, "--precision=bf16", "--device=cpu")[1]["alone"]["hashes"]) & set(
        hashes
    )


def test_tandem_is_exact_as_a_server_too():
    with serve(TINY, "--api-key=key") as server:
        assert "Check --api-key" in tandem("bench", "--exactness", "--url", server.url).stderr
        status, ways = bench("--url", server.url, "--api-key=key")
    assert status == 0
    assert all(ways[way]["hashes"] == ways["alone"]["hashes"] for way in ("batched", "cached"))
    cached = {way: int(ways[way]["evidence"].split()[0]) for way in ("batched", "cached")}
    assert cached["batched"] == 0 < cached["cached"]


@contextmanager
def mock_server(answer):
    """`answer` takes the route, the body and how often its prompt has come, and gives a choice."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = body.get("prompt") or body["messages"]
            if choice := answer(self.path, body, seen.count(prompt)):
                seen.append(prompt)
            self.send_response(200 if choice else 400)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1/"
        finally:
            server.shutdown()


def test_one_bit_of_one_alternative_shows():
    def answer(route, body, earlier):
        if route != "/v1/completions" or "cache_salt" in body or "prediction" in body:
            return None
        other = math.nextafter(-2, 0) if earlier == 2 and "sky" in body["prompt"] else -2
        logprobs = {
            "token_logprobs": [-1],
            "top_logprobs": [{"a": -1, "b": other}],
            "text_offset": [earlier],
        }
        return {"text": "a", "logprobs": logprobs}

    with mock_server(answer) as url:
        status, ways = bench("any", "--url", url)
    assert status == 2
    assert {way: row["different"] for way, row in ways.items() if row["different"]} == {
        "batched": 1
    }
    assert (ways["batched"]["other_tokens"], ways["drafted"]["hashes"]) == (0, [])


def test_a_server_without_logprobs_is_compared_by_its_text():
    with mock_server(
        lambda route, body, earlier: {"text": "", "message": {"content": str(earlier > 2)}}
    ) as url:
        result = tandem("bench", "any", "--exactness", "--url", url)
    assert result.returncode == 2
    assert "text alone" in result.stdout
    assert [
        line.split()[0] for line in result.stdout.splitlines() if "other tokens in 5" in line
    ] == ["cached"]
