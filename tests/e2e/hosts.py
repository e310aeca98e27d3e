"""Test hosts, and the processes of a job."""

import os
import re
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from namespaces import Host, Network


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


def job_processes(host: Host) -> list[int]:
    return descendants(host.pid)[1:]  # the first is the shell


class WatchedNetwork(Network):
    def ranks(self) -> dict[int, int]:
        return ranks(*(host.pid for host in self.hosts))

    def job_processes(self) -> list[int]:
        return [pid for host in self.hosts for pid in job_processes(host)]


@contextmanager
def network_of(count: int, folder: Path) -> Iterator[WatchedNetwork]:
    with ExitStack() as stack:
        try:
            network = WatchedNetwork(stack, folder, count)
            stack.enter_context(network.entered())
        except OSError as error:
            pytest.skip(f"test hosts need root, iproute2 and namespaces: {error}")
        yield network
