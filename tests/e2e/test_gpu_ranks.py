"""Ranks on emulated GPUs, beside ranks on the CPU. One process on the CPU gives the replies."""

import os
import re
import signal

import pytest
from hosts import ranks
from program import refusal, serve
from streams import LLAMA, greedy_and_sampled, results, wait_for_health
from test_gpu import emulated, on_the_cpu

BODIES = greedy_and_sampled(12, 6)
FLAGS = ["--threads=1", "--speculate=off", "--kv-cache-tokens=512"]


@pytest.fixture(scope="module")
def expected():
    return on_the_cpu(LLAMA, BODIES)


def devices(server):
    return [rank["device"] for rank in server.get("/info").json()["ranks"]]


def test_auto_gives_each_gpu_to_one_rank_and_again_after_a_restart(expected):
    with serve(LLAMA, *FLAGS, "--tensor-parallel=2", env=emulated()) as server:
        assert re.search("rank 0 .* cuda:0, emulated GPU\n.*rank 1 .* CPU", server.log)
        os.kill(ranks(server.process.pid)[1], signal.SIGKILL)
        server.wait_for_metrics(tandem_rank_restarts_total=1)
        wait_for_health(server, 200)
        assert devices(server) == ["cuda:0", "cpu"]
        assert results(server, BODIES) == expected


def test_a_list_says_what_each_rank_takes(expected):
    flags = ["--pipeline=2", "--device=cpu,cuda:1"]
    with serve(LLAMA, *FLAGS, *flags, env=emulated(count=2)) as server:
        assert devices(server) == ["cpu", "cuda:1"]
        assert results(server, BODIES) == expected


def test_auto_leaves_a_gpu_that_is_too_small(expected):
    with serve(LLAMA, *FLAGS, "--pipeline=2", env=emulated(mib=256)) as server:
        assert "rank 0 takes the CPU, since the GPUs are too small" in server.log
        assert devices(server) == ["cpu", "cpu"]
        assert results(server, BODIES) == expected


def test_a_demanded_gpu_that_is_missing_is_named_with_its_rank():
    error = refusal(LLAMA, *FLAGS, "--pipeline=2", "--device=cpu,cuda:1", env=emulated())
    assert re.search("rank 1.*there is no GPU 1", error)
