"""Several ranks on this machine. The reference is one process."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from hosts import (
    cpu_seconds,
    descendants,
    engine_status,
    is_alive,
    listening_ports,
    ranks,
    read_process,
    variables,
    wait_until,
)
from namespaces import search_path
from open_mpi import using_version_5
from program import TANDEM, TINY_ADAPTERS, TINY_MODELS, launch, serve
from streams import (
    DRAFTING,
    LLAMA,
    Stream,
    decoding,
    greedy_and_sampled,
    long_llama,
    request,
    results,
    wait_for_health,
)

ONE_THREAD = ["--threads", "1"]
PIPELINE = ["--pipeline", "2"]
DEAL_ALL = ["--context-parallel-min-tokens", "1"]
GROUP = ["--context-parallel", "2", *DEAL_ALL]
ENDLESS = request(10, 16000)


def tandem(*arguments, stdin="", wrapper=()):
    command = [*wrapper, TANDEM, *arguments]
    env = os.environ | {"PATH": search_path()}
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, env=env, timeout=120
    )


def report(*arguments):
    result = tandem(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return long_llama(tmp_path_factory.mktemp("long"))


@pytest.fixture
def short_folder():
    """pytest's own have paths too long for a socket, so a job would avoid them."""
    with tempfile.TemporaryDirectory() as folder:
        yield folder


@pytest.fixture(scope="module")
def single(model):
    with serve(model, *ONE_THREAD, "--speculate", "off") as server:
        yield server


@pytest.fixture(scope="module")
def pipeline(model):
    with serve(model, *ONE_THREAD, "--layer-split", "1,7") as server:
        yield server


def test_a_first_stage_of_one_layer_reads_a_long_prompt(single, pipeline):
    stages = [
        (each["first_layer"], each["layers"]) for each in pipeline.get("/info").json()["ranks"]
    ]
    assert stages == [(0, 1), (1, 7)]
    bodies = [*greedy_and_sampled(1500, 20), request(1, 30), request(90, 2, echo=True)]
    expected = results(single, bodies)
    for _ in ("cold", "cached"):
        assert results(pipeline, bodies) == expected
    metrics = pipeline.metrics()
    assert metrics["tandem_prefix_cache_hit_tokens_total"] > 0
    assert metrics["tandem_rank_sent_bytes_total"] > 0


def test_a_cancelled_stream_frees_its_pages(pipeline):
    before = pipeline.metrics()
    with pipeline.post("/v1/completions", ENDLESS | {"stream": True}, stream=True) as reply:
        lines = reply.iter_lines()
        next(lines)
        wait_until(lambda: pipeline.metrics()["tandem_kv_cache_used_tokens"], "pages are in use")
    after = pipeline.wait_for_metrics(tandem_kv_cache_used_tokens=0, tgi_batch_current_size=0)
    assert after["tgi_request_success"] == before["tgi_request_success"]


def test_idle_ranks_do_not_spin(pipeline):
    job = [pipeline.process.pid, *descendants(pipeline.process.pid)]
    before = [cpu_seconds(pid) for pid in job]
    time.sleep(1)
    assert max(cpu_seconds(pid) - start for pid, start in zip(job, before, strict=True)) < 0.25


def test_only_the_api_listens(pipeline):
    if "forbids a private network namespace" in pipeline.log:
        pytest.skip("this system forbids a private network namespace")
    front = pipeline.process.pid
    job = [front, *descendants(front)]
    exposed = [pid for pid in job if os.path.samefile(*(f"/proc/{p}/ns/net" for p in (pid, front)))]
    ports = {port for pid in exposed for port in listening_ports(pid)}
    assert ports == {int(pipeline.url.rpartition(":")[2])}


def test_the_engine_takes_one_call_with_a_secret_that_no_command_line_shows(single, pipeline):
    leader = variables(ranks(pipeline.process.pid)[0])
    secret = leader["TANDEM_ENGINE_SECRET"]
    socket = f"{leader['TMPDIR']}/engine"
    unauthenticated, already_exists = 16, 6
    for wrong in (None, secret[:-1], secret[:-1] + "x"):
        assert engine_status(socket, wrong) == unauthenticated
    assert engine_status(socket, secret) == already_exists
    for pid in descendants(pipeline.process.pid):
        assert secret not in read_process(pid, "cmdline")
    assert results(pipeline, [request(5, 5)]) == results(single, [request(5, 5)])
    assert pipeline.metrics()["tandem_rank_restarts_total"] == 0


def test_adapters_under_each_layout():
    llama = TINY_MODELS / "llama"
    flags = [*ONE_THREAD, "--lora", f"a={TINY_ADAPTERS / 'llama' / 'all'}"]
    bodies = [*greedy_and_sampled(70, 8), request(70, 8, model="a"), request(3, 8, model="a")]
    with serve(llama, *flags) as server:
        expected = results(server, bodies)
    assert expected[0] != expected[3]
    for layout in (["--pipeline", "3"], GROUP, PIPELINE + GROUP):
        with serve(llama, *flags, *layout) as server:
            assert results(server, bodies) == expected, layout


@pytest.mark.parametrize(
    ("family", "layouts"),
    [
        ("deepseek_v3", [PIPELINE, GROUP]),
        ("qwen3_5", [["--context-parallel", "3", *DEAL_ALL], PIPELINE + GROUP]),
    ],
)
def test_mtp_gives_the_same_tokens_and_the_same_drafts(family, layouts):
    def replies(*layout):
        flags = [*ONE_THREAD, "--speculate", "3", "--max-batch-prefill-tokens", "7"]
        with serve(DRAFTING / family, *flags, "--no-prefix-cache", *layout) as server:
            # Hot sampling makes some drafts miss.
            bodies = [request(n, 12, temperature=n % 2 * 2, seed=n) for n in range(1, 21)]
            streams = [Stream(server, body) for body in bodies]
            return [
                (each.result(), each.last_event()["usage"]["completion_tokens_details"])
                for each in streams
            ]

    expected = replies()
    for count in ("accepted_prediction_tokens", "rejected_prediction_tokens"):
        assert sum(drafts[count] for _, drafts in expected) > 0
    for layout in layouts:
        assert replies(*layout) == expected, layout


def test_failed_restarts_end_in_an_error_and_the_server_recovers(single, tmp_path):
    model = long_llama(tmp_path)
    with serve(model, *ONE_THREAD, *GROUP, "--max-restarts", "2", "--speculate", "off") as server:
        [stream] = decoding(server, [ENDLESS])
        weights = (model / "model.safetensors").rename(tmp_path / "away")
        os.kill(ranks(server.process.pid)[1], signal.SIGKILL)
        error = stream.last_event()["error"]["message"]
        for part in ("rank 1 exited on signal 9", "cannot be restarted", "safetensors"):
            assert part in error
        assert [server.get(path).status_code for path in ("/health", "/live")] == [503, 200]
        refused = server.post("/v1/completions", request(5, 5))
        weights.rename(model / "model.safetensors")
        wait_for_health(server, 200)
        assert results(server, [request(5, 5)]) == results(single, [request(5, 5)])
    assert refused.status_code >= 500
    assert "rank 1 exited on signal 9" in refused.text


def test_a_waiting_request_outlives_more_failures_than_allowed(single, model):
    flags = [*ONE_THREAD, *PIPELINE, "--max-restarts", "1", "--max-batch-size", "1"]
    bodies = [request(10, 5000), request(5, 5)]
    with serve(model, *flags, "--speculate", "off") as server:
        [running] = decoding(server, bodies[:1])
        waiting = Stream(server, bodies[1])
        server.wait_for_metrics(tgi_queue_size=1)
        for restarts in (1, 2):
            os.kill(ranks(server.process.pid)[1], signal.SIGKILL)
            server.wait_for_metrics(tandem_rank_restarts_total=restarts)
            count = len(running.events)
            wait_until(lambda count=count: len(running.events) > count + 3, "the stream goes on")
        assert [running.result(), waiting.result()] == results(single, bodies)


def test_streams_with_drafts_survive_the_death_of_any_process(short_folder):
    model = DRAFTING / "qwen3_5"
    flags = [*ONE_THREAD, "--rope-scaling", "linear", "--rope-factor", "8"]
    bodies = greedy_and_sampled(20, 7000)  # so that none ends before the last kill
    with serve(model, *flags, "--speculate", "off") as server:
        expected = results(server, bodies)
    env = os.environ | {"TMPDIR": short_folder}  # a launcher that is killed cannot tidy up
    with serve(model, *flags, *PIPELINE, "--speculate", "3", env=env) as server:
        streams = decoding(server, bodies)
        for victim in ("tandem-launch", "mpirun", "tandem-rank"):
            job = descendants(server.process.pid)
            # Open MPI 5's mpirun becomes prterun.
            names = {read_process(pid, "comm").strip().replace("prte", "mpi"): pid for pid in job}
            os.kill(names[victim], signal.SIGKILL)
            wait_for_health(server, 503)
            assert server.metrics()["tgi_request_success"] == 0
            wait_for_health(server, 200)
            wait_until(lambda job=job: not any(map(is_alive, job)), "the old job is gone")
        assert [stream.result() for stream in streams] == expected


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_front(short_folder, ending):
    with launch(LLAMA, *ONE_THREAD, *PIPELINE, env=os.environ | {"TMPDIR": short_folder}) as server:
        server.wait_for_log("listening on")
        job = descendants(server.process.pid)
        stopped = ranks(server.process.pid)[1]
        mapped = [line.split()[-1] for line in read_process(stopped, "maps").splitlines()]
        assert os.listdir(short_folder)
        os.kill(stopped, signal.SIGSTOP)
        server.process.send_signal(ending)
        assert server.process.wait(timeout=60) == (0 if ending == signal.SIGTERM else -ending)
        wait_until(lambda: not any(map(is_alive, job)), "the job is gone")
        assert os.listdir(short_folder) == []
        assert [
            name for name in mapped if name.startswith("/dev/shm") and Path(name).exists()
        ] == []


def test_open_mpi_5_runs_local_ranks_and_names_one_that_dies(single, model, short_folder):
    bodies = greedy_and_sampled(20, 2000)
    flags = [*ONE_THREAD, *PIPELINE, *GROUP, "--speculate", "off"]
    with (
        using_version_5() as prefix,
        serve(model, *flags, env=os.environ | {"TMPDIR": short_folder}) as server,
    ):
        victim = ranks(server.process.pid)[3]
        maps = read_process(victim, "maps")
        assert f"{prefix}/lib/libmpi.so" in maps
        segments = [line for line in maps.splitlines() if "/dev/shm/" in line]
        assert segments
        assert all(line.endswith("(deleted)") for line in segments), segments
        streams = decoding(server, bodies)
        os.kill(victim, signal.SIGKILL)
        assert [stream.result() for stream in streams] == results(single, bodies)
        assert "rank 3 exited on signal 9" in server.log
        assert "mpirun:" not in server.log
    assert os.listdir(short_folder) == []


def test_a_library_of_another_open_mpi_than_mpirun_is_named():
    ompi_info = subprocess.run(["ompi_info", "--version"], capture_output=True)
    if not ompi_info.stdout.startswith(b"Open MPI v4"):
        pytest.skip("the system's Open MPI is not 4")
    with using_version_5() as prefix, pytest.MonkeyPatch.context() as env:
        env.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
        result = tandem("plan", LLAMA, *PIPELINE)
    assert result.returncode > 0
    assert "its libmpi is of another Open MPI than mpirun" in result.stderr


def test_chat_equals_one_process_and_warns_if_it_cannot_be_private():
    chat = ["chat", LLAMA, *ONE_THREAD, "--temperature", "0", "--max-tokens", "20"]
    expected = tandem(*chat, stdin="AQFKB").stdout
    assert expected.strip()
    assert tandem(*chat, *PIPELINE, stdin="AQFKB").stdout == expected
    # The limit is the new user namespace's own.
    forbid = 'ip link set lo up && echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"'
    wrapper = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", forbid, "sh"]
    if tandem("--help", wrapper=wrapper).returncode != 0:
        pytest.skip("a user namespace is needed to forbid network namespaces")
    result = tandem(*chat, *GROUP, stdin="AQFKB", wrapper=wrapper)
    assert result.stdout == expected, result.stderr
    assert "forbids a private network namespace" in result.stderr


def test_bench_measures_ranks():
    sizes = ["--repeats", "1", "--prompt-tokens", "64", "--output-tokens", "8", "--streams", "4"]
    measured = report("bench", LLAMA, *ONE_THREAD, *PIPELINE, *sizes)
    rates = [value for key, value in measured.items() if key.endswith("_per_second")]
    assert rates
    assert all(rate > 0 for rate in rates)


def test_plan_shows_the_split_of_real_ranks():
    stages = report("plan", LLAMA, "--pipeline", "3")["ranks"]
    ends = [each["first_layer"] + each["layers"] for each in stages]
    assert [each["first_layer"] for each in stages] + [8] == [0, *ends]
    assert all(each["layers"] > 0 for each in stages)


def test_plan_predicts_for_imagined_hosts():
    flags = ["plan", LLAMA, "--layer-split", "1,7", "--link-gbits"]
    fast, slow = report(*flags, "10"), report(*flags, "0.001")
    first, second = fast["ranks"]
    assert (first["layers"], second["layers"]) == (1, 7)
    assert 7 * first["kv_bytes_per_token"] == second["kv_bytes_per_token"]
    assert "with links of 10 Gbit/s" in tandem(*flags, "10").stdout
    rows_per_second = 1e6 / 8 / (40 * 4)  # all that the slow link carries
    assert all(0 < rate <= rows_per_second for rate in slow["predicted"].values()), slow


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hosts", "a;b"], "'a;b' is no host"),
        (["--hosts", "a,$(b)"], "'$(b)' is no host"),
        (["--hosts=a,-b"], "'-b' is no host"),
        (["--hosts", "a b"], "'a b' is no host"),
        (["--hosts", ""], "'' is no host"),
        (["--pipeline", "0"], "--pipeline"),
        (["--pipeline", "9"], "the model has 8"),
        (["--pipeline", "3", "--layer-split", "1,7"], "--layer-split has 2 numbers"),
        (["--layer-split", "1,6"], "--layer-split"),
        (["--layer-split", "0,8"], "--layer-split"),
        (["--pipeline", "8", "--context-parallel", "33"], "at most 256"),
        (["--rank-timeout", "0"], "--rank-timeout"),
        (["--mpirun-args", "-np 3"], "cannot take -np"),
        (["--mpirun-args", "--map-by node"], "cannot take --map-by"),
        (["--mpirun-args=--hostfile"], "needs a file"),
        (["--mpirun-args", "--hostfile lost.txt"], "lost.txt"),
        (["--mpirun-args", "--hostfile /dev/null"], "/dev/null"),
        ([*PIPELINE, "--mpirun-args", "--no-such-option"], "no-such-option"),
    ],
)
def test_bad_flags_are_named(flags, message):
    # An agent that does nothing keeps a host that slips through from being contacted.
    result = tandem("plan", LLAMA, "--mpirun-args", "--mca plm_rsh_agent false", *flags)
    assert result.returncode > 0
    assert message in result.stderr


@pytest.mark.parametrize(
    ("family", "flags", "cause", "remedy"),
    [
        ("gemma4", ["--layer-split", "4,2"], "share caches", "Change --layer-split"),
        ("gemma4", ["--pipeline", "4"], "share caches", "Lower --pipeline to 3"),
        ("inkling2_loop", ["--layer-split", "3,4"], "are looped", "Change --layer-split"),
        ("inkling2_loop", ["--pipeline", "5"], "are looped", "Lower --pipeline to 4"),
    ],
)
def test_layers_that_belong_together_are_not_parted(family, flags, cause, remedy):
    result = tandem("plan", TINY_MODELS / family, *flags)
    assert result.returncode > 0
    assert f"layers 2 to 5 of this model must lie in one stage, since they {cause}" in result.stderr
    assert remedy in result.stderr


@pytest.mark.parametrize("has_path", [True, False])
def test_local_ranks_need_neither_ssh_nor_any_variable(tmp_path, has_path):
    (tmp_path / "mpirun").symlink_to(shutil.which("mpirun", path=os.defpath))
    with serve(LLAMA, *PIPELINE, env={"PATH": str(tmp_path)} if has_path else {}) as server:
        assert len(server.get("/info").json()["ranks"]) == 2
