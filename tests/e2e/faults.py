"""Work that lasts long enough for a fault to strike it."""

from contextlib import contextmanager

from hosts import wait_until
from program import serve
from streams import Stream, decoding, greedy_and_sampled, results, wait_for_health

# Small steps make a prompt last, and with no cache it lasts every time.
SLOW = ["--speculate", "off", "--no-prefix-cache", "--max-batch-prefill-tokens", "8"]
FLAGS = ["--threads", "1", "--rank-timeout", "2", *SLOW]
WORK = {
    "prefill": greedy_and_sampled(5000, 8),
    "decode": greedy_and_sampled(20, 3000),
    "short": greedy_and_sampled(50, 20),
}


def results_of_one_process(model, names=tuple(WORK), work=WORK):
    with serve(model, "--threads", "1", "--speculate", "off") as server:
        return {name: results(server, work[name]) for name in names}


def hosts_of(server):
    return [rank["host"] for rank in server.get("/info").json()["ranks"]]


@contextmanager
def interrupted(server, phase, expected, work=WORK):
    """Its body causes a fault, which must strike in `phase` and change no reply.

    Gives a function that returns the log since the start.
    """
    wait_for_health(server, 200)
    before, log_start = server.metrics(), len(server.log)

    def grown(name):
        return server.metrics()[name] - before[name]

    if phase == "decode":
        streams = decoding(server, work[phase])
    else:
        streams = [Stream(server, body) for body in work[phase]]
        wait_until(lambda: grown("tgi_request_count") == len(streams), "all streams are open")
        wait_until(lambda: grown("tandem_step_prefill_tokens_sum") > 0, "a prompt is being read")
    yield lambda: server.log[log_start:]
    wait_for_health(server, 503)
    assert server.get("/live").status_code == 200
    if phase == "decode":
        assert grown("tgi_request_success") == 0
    else:
        assert grown("tandem_time_to_first_token_seconds_count") < len(streams)
    assert [stream.result() for stream in streams] == expected[phase]
    assert server.get("/health").status_code == 200
    assert grown("tandem_rank_restarts_total") == 1, server.log
