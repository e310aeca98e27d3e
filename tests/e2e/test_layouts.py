"""Tensor parallelism, the sharded cache and the choice of a layout, against one process."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import pytest
from faults import FLAGS, hosts_of, interrupted, results_of_one_process
from hosts import network_of, ranks
from program import TANDEM, TINY_ADAPTERS, TINY_MODELS, refusal, serve
from streams import DRAFTING, LLAMA, greedy_and_sampled, long_llama, request, results

ONE_THREAD = ["--threads", "1"]
SHARES = ["--tensor-parallel", "2"]
SHARDS = ["--context-parallel", "2"]
# Less than a pipeline gets, since these ranks wait for TCP in every layer.
WORK = {"prefill": greedy_and_sampled(2000, 8), "decode": greedy_and_sampled(20, 800)}


def plan(model, *flags):
    result = subprocess.run([TANDEM, "plan", model, *flags], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout) if "--json" in flags else result.stdout


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return long_llama(tmp_path_factory.mktemp("long"))


@pytest.fixture(scope="module")
def expected(model):
    return results_of_one_process(model, tuple(WORK), WORK)


@pytest.fixture(scope="class")
def network(tmp_path_factory):
    with network_of(3, tmp_path_factory.mktemp("hosts")) as network:
        yield network


def test_uneven_shares_with_an_adapter():
    mistral = TINY_MODELS / "mistral"
    flags = [*ONE_THREAD, "--lora", f"a={TINY_ADAPTERS / 'mistral' / 'all'}"]
    best_only = request(40, 8, logprobs=None)
    bodies = [*greedy_and_sampled(70, 8), request(70, 8, model="a"), request(30, 2, echo=True)]

    def replies(*layout):
        with serve(mistral, *flags, *layout) as server:
            [choice] = server.post("/v1/completions", best_only).json()["choices"]
            return results(server, bodies), choice["text"]

    assert replies("--tensor-split", "2,1,1") == replies()


def test_all_three_kinds_together_keep_mtp_and_the_prefix_cache():
    bodies = greedy_and_sampled(600, 20)
    with serve(DRAFTING / "qwen3_5", *ONE_THREAD, "--speculate", "off") as server:
        expected = results(server, bodies)
    layout = ["--pipeline", "2", *SHARES, *SHARDS]
    with serve(DRAFTING / "qwen3_5", *ONE_THREAD, "--speculate", "3", *layout) as server:
        assert "lie on 2 ranks in turn" in server.log
        for _ in ("cold", "cached"):
            assert results(server, bodies) == expected
        assert server.metrics()["tandem_prefix_cache_hit_tokens_total"] > 0


def test_sparse_attention_keeps_a_whole_cache_and_says_so():
    with serve(TINY_MODELS / "deepseek_v32", *ONE_THREAD, *SHARDS) as server:
        assert "cannot be sharded" in server.log


class TestHosts:
    @pytest.mark.parametrize("kind", ["--tensor-parallel", "--context-parallel"])
    def test_no_request_is_lost(self, network, model, expected, kind):
        flags = [kind, "3", "--context-parallel-min-tokens", "4", *network.flags(3), *FLAGS]
        with serve(model, *flags) as server, ExitStack() as cut:
            with interrupted(server, "decode", expected, WORK) as log:
                cut.enter_context(network.hosts[1].cut_off())
            assert f"rank 1 ({network.hosts[1].address}) has been silent" in log()
            assert hosts_of(server) == [host.address for host in network.hosts[::2]]
            assert [rank["layers"] for rank in server.get("/info").json()["ranks"]] == [8, 8]
            for fault, phase, cause in [
                (signal.SIGKILL, "decode", "exited on signal 9"),
                (signal.SIGSTOP, "prefill", "has been silent"),
            ]:
                with interrupted(server, phase, expected, WORK) as log:
                    [rank] = ranks(network.hosts[2].pid).values()
                    os.kill(rank, fault)
                assert f"rank 1 ({network.hosts[2].address}) {cause}" in log()

    def test_plan_measures_the_link_and_auto_takes_its_layout(self, network):
        network.shape(0.1)
        report = plan(LLAMA, *ONE_THREAD, *network.flags(), "--json")
        assert report["layout"] == "--pipeline 2"
        assert 0 < report["slowest_link"]["bytes_per_second"] < 2 * 0.1e9 / 8
        # No link is quick enough for so small a model.
        assert report["best_layouts"]["latency"] == "--pipeline 1"
        with serve(LLAMA, *ONE_THREAD, *network.flags(), "--layout", "latency") as server:
            assert "taking --pipeline 1" in server.log
            assert hosts_of(server) == [network.hosts[0].address]


def test_bench_counts_the_streams_that_fit_the_first_shard():
    sizes = ["--streams", "2", "--prompt-tokens", "32", "--output-tokens", "180", "--repeats", "1"]
    command = [TANDEM, "bench", LLAMA, *ONE_THREAD, *SHARDS, "--kv-cache-tokens", "512", *sizes]
    assert "only 1 of 2 streams" in subprocess.run(command, capture_output=True, text=True).stderr


def test_plan_predicts_every_layout():
    flags = [*SHARDS, "--link-gbits", "10", "--context-tokens", "900"]
    report = plan(LLAMA, *flags, "--json")
    assert [each["layout"] for each in report["layouts"]] == [
        "--pipeline 1",
        "--pipeline 2",
        "--tensor-parallel 2",
        "--context-parallel 2",
        "--context-parallel 2 --context-parallel-cache replicated",
    ]
    assert report["layouts"][3].items() >= report["predicted"].items()
    assert "which --layout auto takes" in plan(LLAMA, *flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tensor-parallel", "0"], "--tensor-parallel"),
        (["--tensor-parallel", "3", "--tensor-split", "1,1"], "--tensor-split has 2 numbers"),
        (["--pipeline", "2", "--tensor-split", "3,1,1,3"], "Give --tensor-parallel too"),
        (["--tensor-split", "1,0"], "--tensor-split"),
        (["--tensor-parallel", "200", *SHARDS], "at most 256"),
        (["--context-parallel-cache", "half"], "sharded"),
        (["--layout", "auto"], "Give --hosts"),
        (["--layout", "auto", *SHARES], "excludes"),
    ],
)
def test_bad_flags_are_named(flags, message):
    assert message in refusal(LLAMA, *flags)
