"""Ranks on several hosts, over TCP. The reference is one process."""

import json
import os
import platform
import re
import signal
import struct
import threading
from contextlib import ExitStack, closing
from http.server import ThreadingHTTPServer

import mock_hub
import pytest
from faults import FLAGS, WORK, hosts_of, interrupted, results_of_one_process
from gguf_files import PARTS
from hosts import (
    descendants,
    engine_status,
    listening_ports,
    network_of,
    ranks,
    read_process,
    status,
    variables,
    wait_until,
)
from namespaces import FRONT_ADDRESS
from program import launch, refusal, serve
from streams import (
    LLAMA,
    long_llama,
    results,
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return long_llama(tmp_path_factory.mktemp("long"))


@pytest.fixture(scope="module")
def expected(model):
    return results_of_one_process(model)


@pytest.fixture(scope="class")
def network(tmp_path_factory):
    with network_of(3, tmp_path_factory.mktemp("hosts")) as network:
        yield network


class TestOnePipeline:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, network, model):
        with serve(model, *network.flags(), *FLAGS) as server:
            yield server

    def test_it_equals_one_process(self, network, server, expected):
        assert hosts_of(server) == [host.address for host in network.hosts[:2]]
        assert results(server, WORK["short"]) == expected["short"]
        assert server.metrics()["tandem_rank_sent_bytes_total"] > 0

    def test_the_engine_wants_a_secret_that_no_command_line_shows(self, network, server):
        leader = network.ranks()[0]
        secret = variables(leader)["TANDEM_ENGINE_SECRET"]
        for pid in descendants(server.process.pid) + network.job_processes():
            assert secret not in read_process(pid, "cmdline")
        assert secret not in server.log
        port = max(listening_ports(leader))  # MPI's count up from 1024
        assert engine_status((network.hosts[0].address, port), None) == 16  # UNAUTHENTICATED

    @pytest.mark.parametrize(
        ("rank", "fault", "phase", "cause"),
        [
            (1, signal.SIGKILL, "prefill", "exited on signal 9"),
            (1, signal.SIGKILL, "decode", "exited on signal 9"),
            (0, signal.SIGKILL, "decode", "exited on signal 9"),
            (1, signal.SIGSTOP, "decode", "has been silent"),
            (0, signal.SIGSTOP, "prefill", "has been silent"),
        ],
    )
    def test_no_request_is_lost(self, network, server, expected, rank, fault, phase, cause):
        with interrupted(server, phase, expected) as log:
            old = network.job_processes()
            os.kill(network.ranks()[rank], fault)
        assert f"rank {rank} ({network.hosts[rank].address}) {cause}" in log()
        assert len(hosts_of(server)) == 2
        wait_until(lambda: not set(old) & set(network.job_processes()), "the old job is gone")

    def test_a_host_that_loses_all_its_processes_is_named(self, network, server, expected):
        host = network.hosts[1]
        with interrupted(server, "decode", expected) as log:
            daemon = int(status(network.ranks()[1])[1])
            os.kill(daemon, signal.SIGKILL)  # and its rank with it
        assert f"rank 1 ({host.address}) is lost" in log()


@pytest.mark.parametrize(("rank", "phase"), [(1, "decode"), (0, "prefill")])
def test_a_job_goes_on_without_a_host_whose_link_is_cut(network, model, expected, rank, phase):
    lost = network.hosts[rank]
    with serve(model, *network.flags(3), *FLAGS) as server, ExitStack() as cut:
        with interrupted(server, phase, expected) as log:
            cut.enter_context(lost.cut_off())
        assert f"rank {rank} ({lost.address}) has been silent" in log()
        assert f"{lost.address} does not answer" in log()
        assert hosts_of(server) == [host.address for host in network.hosts if host is not lost]
        wait_until(lambda: not ranks(lost.pid), "the rank that is cut off ends")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_on_a_host_outlives_the_front(network, model, ending):
    with launch(model, *network.flags(), *FLAGS) as server:
        server.wait_for_log("listening on")
        os.kill(network.ranks()[1], signal.SIGSTOP)
        server.process.send_signal(ending)
        wait_until(lambda: not network.job_processes(), "the hosts are idle")
    left = [path.name for host in network.hosts for path in host.temporary.iterdir()]
    noble = platform.freedesktop_os_release().get("UBUNTU_CODENAME") == "noble"
    if noble and left and all(name.startswith("pmix-gds-shmem.") for name in left):
        pytest.xfail("Ubuntu 24.04's PMIx leaves files of its own")
    assert left == []


def test_a_host_file_places_a_context_parallel_group(network, model, expected, tmp_path):
    a, b = (host.address for host in network.hosts[:2])
    file = tmp_path / "hosts"
    file.write_bytes(f"# the rack\r\n{b} slots=2 # the large one\r\n\r\n{a}\r\n".encode())
    flags = ["--context-parallel", "3", "--context-parallel-min-tokens", "2", *FLAGS]
    file_flags = ["--mpirun-args", f"--hostfile {file}", *network.mpirun_flags()]
    with serve(model, *flags, *file_flags) as server:
        assert hosts_of(server) == [b, b, a]
        assert results(server, WORK["short"]) == expected["short"]


def test_a_host_out_of_reach_is_named(network):
    hosts = f"{network.hosts[0].address},192.0.2.99"
    assert "192.0.2.99" in refusal(LLAMA, "--hosts", hosts, *network.mpirun_flags())


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_another_checkpoint_does_not_pair(network, tmp_path, name):
    content = bytearray((LLAMA / name).read_bytes().replace(b"100.0", b"200.0"))
    if name == "model.safetensors":
        content[-2] ^= 1
    (tmp_path / name).write_bytes(content)
    with network.hosts[1].seeing(tmp_path / name, instead_of=LLAMA / name):
        error = refusal(LLAMA, *network.flags())
    for part in ("the checkpoints differ", name, f"rank 1 ({network.hosts[1].address})"):
        assert part in error


class SwitchHub(mock_hub.MockHub):
    """One that the hosts can reach."""

    def __init__(self):
        super().__init__()
        self.url, self.storage_url = (
            f"http://{FRONT_ADDRESS}:{server.server_port}" for server in self._servers
        )

    def _start(self, at_storage):
        handler = type("Handler", (mock_hub._Handler,), {"hub": self, "at_storage": at_storage})
        server = ThreadingHTTPServer((FRONT_ADDRESS, 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server


def sharded_by_layer(folder):
    """A file for each two layers, and one for the other tensors."""
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    whole = files.pop("model.safetensors")
    start = 8 + struct.unpack_from("<Q", whole)[0]
    tensors = json.loads(whole[8:start])
    tensors.pop("__metadata__", None)
    weight_map = {}
    for key in tensors:
        layer = re.search(r"layers\.(\d+)", key)
        weight_map[key] = f"model-{int(layer[1]) // 2 if layer else 'ends'}.safetensors"
    for name in set(weight_map.values()):
        header, data = {}, b""
        for key in (key for key in tensors if weight_map[key] == name):
            begin, end = tensors[key]["data_offsets"]
            header[key] = tensors[key] | {"data_offsets": [len(data), len(data) + end - begin]}
            data += whole[start + begin : start + end]
        text = json.dumps(header).encode()
        files[name] = struct.pack("<Q", len(text)) + text + data
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode()}


def test_each_host_downloads_only_its_own_shards(network, model, expected, tmp_path):
    def shards(home):
        return {path.stem.removeprefix("model-") for path in home.rglob("*.safetensors")}

    with closing(SwitchHub()) as hub:
        hub.publish(sharded_by_layer(model))
        hub.token = "hf_test"
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf")}
        env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": hub.token}
        flags = [*network.flags(), "--layer-split", "3,5", *FLAGS]
        with serve(mock_hub.REPO_ID, *flags, env=env) as server:
            assert results(server, WORK["short"]) == expected["short"]
        assert len(hub.weight_downloads()) == 6
    assert shards(network.hosts[0].home) == {"ends", "0", "1"}
    assert shards(network.hosts[1].home) == {"1", "2", "3"}
    assert shards(tmp_path) == set()


def test_hosts_download_a_gguf_file_of_which_the_front_has_the_header(network, tmp_path):
    with serve(PARTS[0], *FLAGS) as alone:
        wanted = results(alone, WORK["short"])
    with closing(SwitchHub()) as hub:
        hub.publish({f"Q8_0/{part.name}": part.read_bytes() for part in PARTS})
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf")}
        env |= {"HF_ENDPOINT": hub.url}
        with serve(f"{mock_hub.REPO_ID}:q8_0", *network.flags(), *FLAGS, env=env) as server:
            assert results(server, WORK["short"]) == wanted
    assert len(list(network.hosts[1].home.rglob("*.gguf"))) == len(PARTS)
    assert not list(tmp_path.rglob("*.gguf"))
