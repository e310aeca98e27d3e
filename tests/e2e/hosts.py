"""Test hosts, in namespaces of their own, and the processes of a job.

No namespace has a name or a route out, and each ends with the test's process, however that ends.
"""

import ctypes
import os
import re
import shlex
import socket
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
FRONT_ADDRESS = "192.0.2.1"
CLONE_NEWNET = 0x40000000


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def read_process(pid: int, name: str) -> str:
    """Empty if the process has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def status(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on."""
    return read_process(pid, "stat").rpartition(")")[2].split()


def is_alive(pid: int) -> bool:
    return status(pid)[:1] not in ([], ["Z"], ["X"])


def cpu_seconds(pid: int) -> float:
    return sum(map(int, status(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def variables(pid: int) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in read_process(pid, "environ").split("\0"))


def descendants(*roots: int) -> list[int]:
    parents = {int(name): status(int(name))[1:2] for name in os.listdir("/proc") if name.isdigit()}
    family = list(roots)
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == [str(member)]]
    return [pid for pid in family[len(roots) :] if is_alive(pid)]


def ranks(*roots: int) -> dict[int, int]:
    """Process ids by rank."""
    numbers = {pid: variables(pid).get("OMPI_COMM_WORLD_RANK") for pid in descendants(*roots)}
    return {int(number): pid for pid, number in numbers.items() if number}


def listening_ports(pid: int) -> set[int]:
    sockets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets.add(os.readlink(link))
    lines = (read_process(pid, "net/tcp") + read_process(pid, "net/tcp6")).splitlines()
    return {
        int(fields[1].rpartition(":")[2], 16)
        for fields in map(str.split, lines)
        if fields[3] == "0A" and f"socket:[{fields[9]}]" in sockets
    }


def engine_status(address: str | tuple[str, int], secret: str | None) -> int:
    """The gRPC status of a call to rank 0, at a socket's path or at a host and port."""
    headers = {":method": "POST", ":scheme": "http", ":path": "/tandem.rpc.Engine/Serve"}
    headers |= {":authority": "rank0", "content-type": "application/grpc", "te": "trailers"}
    headers |= {"tandem-secret": secret} if secret else {}
    block = "".join(f"\0{len(key):c}{key}{len(value):c}{value}" for key, value in headers.items())
    settings = struct.pack(">IBI", 4, 0, 0)
    call = struct.pack(">IBI", len(block) << 8 | 1, 4, 1) + block.encode()
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as link:
        link.settimeout(60)
        link.connect(address)
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + call)
        reply = b""
        # gRPC sends a connection's first headers uncompressed.
        while not (match := re.search(rb"grpc-status(?:\x01(\d)|\x02(\d\d))", reply)):
            assert (more := link.recv(4096)), reply
            reply += more
    return int(match[1] or match[2])


class Shell:
    """Holds new namespaces, and runs the lines that it is sent in them."""

    def __init__(self, stack: ExitStack, *namespaces: str, **env: str) -> None:
        process = subprocess.Popen(
            ["unshare", *namespaces, "sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": PATH, **env},
            bufsize=0,
        )
        self._process = stack.enter_context(process)
        self.pid = process.pid
        self.run("ip link set lo up")

    def run(self, line: str) -> None:
        self._process.stdin.write(f"{line}; echo $?\n".encode())
        if self._process.stdout.readline() != b"0\n":
            raise OSError(f"`{line}` has failed")


class Host(Shell):
    def __init__(self, stack: ExitStack, front: Shell, number: int, home: Path) -> None:
        self.address = f"192.0.2.{number}"
        self.home = home
        self.temporary = home / "tmp"
        self.temporary.mkdir(parents=True)
        namespaces = ["--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        env = {"HOME": home, "HF_HOME": home / "hf", "TMPDIR": self.temporary}
        super().__init__(stack, *namespaces, **{name: str(path) for name, path in env.items()})
        self._front, self._port = front, f"port{number}"
        front.run(f"ip link add {self._port} type veth peer name eth0 netns {self.pid}")
        front.run(f"ip link set {self._port} master switch up")
        self.run(f"hostname host{number}")
        self.run(f"ip address add {self.address}/24 dev eth0 && ip link set eth0 up")

    def job_processes(self) -> list[int]:
        return descendants(self.pid)[1:]  # the first is the shell

    @contextmanager
    def cut_off(self) -> Iterator[None]:
        """Packets vanish, and neither end is told."""
        self._front.run(f"ip link set {self._port} nomaster")
        try:
            yield
        finally:
            self._front.run(f"ip link set {self._port} master switch")
            for shell in (self, self._front):
                shell.run("ip neighbour flush all")

    @contextmanager
    def seeing(self, other: Path, instead_of: Path) -> Iterator[None]:
        self.run(shlex.join(["mount", "--bind", str(other), str(instead_of)]))
        try:
            yield
        finally:
            self.run(shlex.join(["umount", "--lazy", str(instead_of)]))


class Network:
    """Hosts on a switch, which is in the front's namespace."""

    def __init__(self, stack: ExitStack, folder: Path, count: int) -> None:
        self._front = Shell(stack, "--net")
        self._front.run("ip link add switch address 02:00:00:00:00:01 type bridge")
        self._front.run(f"ip address add {FRONT_ADDRESS}/24 dev switch && ip link set switch up")
        self.hosts = [Host(stack, self._front, 2 + i, folder / str(i)) for i in range(count)]
        # As with ssh, a command neither descends from the front nor has its environment, so the
        # front cannot clean up after it.
        cases = "".join(f"{host.address}) shell={host.pid};; " for host in self.hosts)
        self.agent = folder / "agent"
        self.agent.write_text(
            "#!/bin/sh\n"
            f'case $1 in {cases}*) echo "no route to $1" >&2; exit 255;; esac\n'
            "shift\n"
            "printf '(%s) </dev/null >/dev/null 2>&1 &\\n' \"$*\" >/proc/$shell/fd/0\n"
        )
        self.agent.chmod(0o700)

    def mpirun_flags(self) -> list[str]:
        return ["--mpirun-args", f"--mca plm_rsh_agent {self.agent} --mca btl tcp,self"]

    def flags(self, count: int = 2) -> list[str]:
        addresses = ",".join(host.address for host in self.hosts[:count])
        return ["--hosts", addresses, *self.mpirun_flags()]

    def ranks(self) -> dict[int, int]:
        return ranks(*(host.pid for host in self.hosts))

    def job_processes(self) -> list[int]:
        return [pid for host in self.hosts for pid in host.job_processes()]

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread to the front's network, with the threads and programs it starts."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self._front.pid}/ns/net") as to:
            _set_network(to.fileno())
            try:
                yield
            finally:
                _set_network(own.fileno())


def _set_network(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


@contextmanager
def network_of(count: int, folder: Path) -> Iterator[Network]:
    with ExitStack() as stack:
        try:
            network = Network(stack, folder, count)
            stack.enter_context(network.entered())
        except OSError as error:
            pytest.skip(f"test hosts need root, iproute2 and namespaces: {error}")
        yield network
