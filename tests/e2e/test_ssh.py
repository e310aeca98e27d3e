"""Hosts as people have them: with names, behind sshd, under either Open MPI, and out of order."""

import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import pytest
from faults import FLAGS, WORK, hosts_of, interrupted, results_of_one_process
from hosts import job_processes, network_of, ranks, read_process, variables, wait_until
from open_mpi import using_version_5
from program import TANDEM, serve
from ssh_hosts import DOMAIN, Logins
from streams import LLAMA, long_llama, results

RANK = TANDEM.with_name("tandem-rank")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return long_llama(tmp_path_factory.mktemp("long"))


@pytest.fixture(scope="module")
def expected(model):
    return results_of_one_process(model, ["short", "decode"])


@pytest.fixture(params=["system", "5"])
def open_mpi(request):
    """Its folder, unless it is the system's."""
    with using_version_5() if request.param == "5" else nullcontext() as prefix:
        yield prefix


@pytest.fixture
def logins(open_mpi, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    with network_of(3, folder) as network:
        yield Logins(network, folder)


def serve_on(logins, model, hosts, *flags):
    return serve(model, "--hosts", ",".join(hosts), *FLAGS, *flags, preexec_fn=logins.enter_front)


def switch_off(host):
    for pid in job_processes(host):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_ranks_follow_the_order_of_names(logins, open_mpi, model, expected):
    a, b, _ = logins.network.hosts
    names = [f"other@{b.name}.{DOMAIN}", a.name, f"other@{b.name}.{DOMAIN}", socket.gethostname()]
    with serve_on(logins, model, names) as server:
        assert hosts_of(server) == names
        places = [sorted(ranks(root)) for root in (a.pid, b.pid, server.process.pid)]
        assert places == [[1], [0, 2], [3]]
        pids = logins.network.ranks()
        assert [variables(pids[rank])["LOGNAME"] for rank in (0, 1)] == ["other", "usual"]
        if open_mpi:
            assert f"{open_mpi}/lib/libmpi.so" in read_process(pids[1], "maps")
        assert results(server, WORK["short"]) == expected["short"]
        assert "mpirun:" not in server.log
    wait_until(lambda: all(len(job_processes(host)) == 1 for host in (a, b)), "only sshd is left")


def test_the_documented_options_reach_mpirun(logins, model, expected):
    hosts = logins.network.hosts[:2]
    for host in hosts:
        # Both have this address, as with Docker's bridge, so it leads to no other host.
        host.run("ip link add name decoy type bridge && ip link set decoy up")
        host.run("ip address add 198.51.100.1/24 dev decoy")
    options = [
        "--mca btl_tcp_if_include 192.0.2.0/24 --mca oob_tcp_if_include 192.0.2.0/24",
        "--mca plm_rsh_agent 'ssh -l other'",
    ]
    flags = [word for option in options for word in ("--mpirun-args", option)]
    with serve_on(logins, model, [host.name for host in hosts], *flags) as server:
        assert variables(logins.network.ranks()[1])["LOGNAME"] == "other"
        assert results(server, WORK["short"]) == expected["short"]


@pytest.mark.parametrize(
    ("open_mpi", "rank", "fault"),
    [("system", 0, "is switched off"), ("system", 1, "is cut off"), ("5", 0, "is switched off")],
    indirect=["open_mpi"],
)
def test_a_spare_takes_the_place_of_a_host_that(logins, model, expected, rank, fault):
    *working, spare = hosts = logins.network.hosts
    lost = working[rank]
    names = [host.name for host in hosts]
    with serve_on(logins, model, names, "--layer-split", "3,5") as server, ExitStack() as stack:
        assert not ranks(spare.pid)
        with interrupted(server, "decode", expected) as log:
            if fault == "is cut off":
                stack.enter_context(lost.cut_off())
            else:
                switch_off(lost)
        assert f"leaving out a host: {lost.name} " in log()
        working[rank] = spare
        stages = [(each["host"], each["layers"]) for each in server.get("/info").json()["ranks"]]
        assert stages == [(working[0].name, 3), (working[1].name, 5)]
        assert list(ranks(spare.pid)) == [rank]


def test_a_spare_that_is_not_ready_gets_a_warning(logins, model):
    with serve_on(logins, model, ["host2", "host3", "nowhere"], "--pipeline", "2") as server:
        assert "a spare is not ready: nowhere has no address" in server.log


# Each of these spoils a host, and gives the name to try and parts of the message.


@contextmanager
def has_no_such_name(logins, host, folder):
    yield "nowhere", ["nowhere has no address", "Check its spelling"]


@contextmanager
def refuses_ssh(logins, host, folder):
    switch_off(host)
    wait_until(lambda: not job_processes(host), "sshd is gone")
    yield host.name, [f"{host.name} refuses ssh", "Start sshd"]


@contextmanager
def has_no_route(logins, host, folder):
    logins.network.front.run(f"ip route add unreachable {host.address}")
    yield host.name, [f"{host.name} is out of reach", "Check that it is up"]


@contextmanager
def drops_packets(logins, host, folder):
    # With its neighbour known, the front cannot tell that nobody is there.
    neighbour = f"{host.address} lladdr 02:00:00:00:00:99 dev switch nud permanent"
    logins.network.front.run(f"ip neighbour replace {neighbour}")
    yield host.name, [f"{host.name} does not answer within 5 s", f"`ssh {host.name}`"]


@contextmanager
def asks_for_a_password(logins, host, folder):
    name = f"keyless@{host.name}"
    yield name, [f"{name} does not let ssh in without a password", f"`ssh-copy-id {name}`"]


@contextmanager
def has_an_unknown_key(logins, host, folder):
    logins.known_hosts.write_text(f"!{host.name}," + logins.known_hosts.read_text())
    yield host.name, [f"{host.name} has a host key that ssh does not know", f"`ssh {host.name}`"]


@contextmanager
def lacks_open_mpi(logins, host, folder):
    missing = folder / "missing"
    missing.write_text("#!/no/such/program\n")  # a shell says what it says of a missing file
    missing.chmod(0o700)
    daemon = Path(shutil.which("mpirun")).parent.parent / "bin" / "prted"
    with host.seeing(missing, instead_of=daemon if daemon.exists() else shutil.which("orted")):
        yield host.name, [f"{host.name} lacks this machine's Open MPI", "Install"]


@contextmanager
def lacks_tandem(logins, host, folder):
    with host.seeing(folder, instead_of=TANDEM.parent):
        yield host.name, [f"{host.name} lacks Tandem", "Install", str(RANK)]


@contextmanager
def has_another_release(logins, host, folder):
    release = re.search(rb"release (\S+)", subprocess.run([RANK], capture_output=True).stderr)[1]
    other = release[:-4] + b"zzzz"
    patched = shutil.copy(RANK, folder / RANK.name)
    patched.write_bytes(RANK.read_bytes().replace(release, other))
    with host.seeing(patched, instead_of=RANK):
        yield host.name, [f"{host.name} has {other.decode()}", release.decode(), "Install the same"]


@contextmanager
def has_other_weights(logins, host, folder):
    name = "model.safetensors"
    content = bytearray((LLAMA / name).read_bytes())
    content[-2] ^= 1
    (folder / name).write_bytes(content)
    with host.seeing(folder / name, instead_of=LLAMA / name):
        yield host.name, [f"{name} is not the same for rank 1 ({host.name})", "the same files"]


@pytest.mark.parametrize(
    "fault",
    [
        has_no_such_name,
        refuses_ssh,
        has_no_route,
        drops_packets,
        asks_for_a_password,
        has_an_unknown_key,
        lacks_open_mpi,
        lacks_tandem,
        has_another_release,
        has_other_weights,
    ],
)
def test_serve_and_plan_name_a_host_that(logins, tmp_path, fault):
    good, bad, _ = logins.network.hosts
    with fault(logins, bad, tmp_path) as (name, parts), ExitStack() as stack:
        flags = [LLAMA, "--hosts", f"{good.name},{name}", "--rank-timeout", "5"]
        runs = []
        for command in (["serve", "--port", "0"], ["plan"]):
            run = subprocess.Popen(
                [TANDEM, *command, *flags],
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=logins.enter_front,
            )
            runs.append(stack.enter_context(run))
            stack.callback(run.kill)
        for run in runs:
            error = run.communicate(timeout=60)[1].splitlines()[-1]
            assert run.returncode > 0
            assert [part for part in parts if part not in error] == [], error
            # Rank 0 is the one that compares files, and so the one that speaks.
            assert good.name not in error.removeprefix(f"error: rank 0 ({good.name}): ")
