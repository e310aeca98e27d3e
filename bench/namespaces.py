"""Several hosts on one machine, in namespaces of their own. It takes root and iproute2.

No namespace has a name or a route out, and each ends with this process, however that ends.

    with ExitStack() as stack:
        network = Network(stack, folder, 2)
        network.shape(gigabits=1, delay_microseconds=200)
        with network.entered():
            subprocess.run([tandem, "bench", model, *network.flags()])
"""

import ctypes
import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

FRONT_ADDRESS = "192.0.2.1"
KINDS = {"net": 0x40000000, "mnt": 0x20000}  # CLONE_NEWNET and CLONE_NEWNS


def search_path() -> str:
    return os.environ["PATH"] + ":/usr/sbin:/sbin"


def join(namespace: Path) -> None:
    """Moves this thread to a namespace such as /proc/1/ns/net."""
    with namespace.open() as file:
        _join(file.fileno(), namespace.name)


def _join(descriptor: int, kind: str) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, KINDS[kind]) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a namespace")


class Shell:
    """Holds new namespaces, and runs the lines that it is sent in them."""

    def __init__(self, stack: ExitStack, *namespaces: str, **env: str) -> None:
        process = subprocess.Popen(
            ["unshare", "--net", "--mount", *namespaces, "sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": search_path(), **env},
            bufsize=0,
        )
        stack.enter_context(process)
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin, process.stdout
        self.pid = process.pid
        self.run("ip link set lo up")

    def run(self, line: str) -> None:
        self._input.write(f"{line}; echo $?\n".encode())
        if self._output.readline() != b"0\n":
            raise OSError(f"`{line}` has failed")

    def see(self, other: Path, instead_of: Path) -> None:
        self.run(shlex.join(["mount", "--bind", str(other), str(instead_of)]))

    @contextmanager
    def seeing(self, other: Path, instead_of: Path) -> Iterator[None]:
        self.see(other, instead_of)
        try:
            yield
        finally:
            self.run(shlex.join(["umount", "--lazy", str(instead_of)]))


class Host(Shell):
    def __init__(self, stack: ExitStack, front: Shell, number: int, home: Path) -> None:
        self.name = f"host{number}"
        self.address = f"192.0.2.{number}"
        self.home = home
        self.temporary = home / "tmp"
        self.temporary.mkdir(parents=True)
        namespaces = ["--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        env = {"HOME": home, "HF_HOME": home / "hf", "TMPDIR": self.temporary}
        super().__init__(stack, *namespaces, **{name: str(path) for name, path in env.items()})
        self._front, self._port = front, f"port{number}"
        front.run(f"ip link add {self._port} type veth peer name eth0 netns {self.pid}")
        front.run(f"ip link set {self._port} master switch up")
        self.run(f"hostname {self.name}")
        self.run(f"ip address add {self.address}/24 dev eth0 && ip link set eth0 up")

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


class Network:
    """Hosts on a switch, which is in the front's namespace."""

    def __init__(self, stack: ExitStack, folder: Path, count: int) -> None:
        self.front = Shell(stack)
        self.front.run("ip link add switch address 02:00:00:00:00:01 type bridge")
        self.front.run(f"ip address add {FRONT_ADDRESS}/24 dev switch && ip link set switch up")
        self.hosts = [Host(stack, self.front, 2 + i, folder / str(i)) for i in range(count)]
        # As with ssh, a command neither descends from the front nor has its environment, so the
        # front cannot clean up after it. Unlike ssh, it does not pass on errors.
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

    def shape(self, gigabits: float, delay_microseconds: int = 0) -> None:
        """Limits what each host sends. A delay, which is one way, needs netem in the kernel."""
        rate = f"rate {gigabits * 1000:.0f}mbit"
        queue = f"tbf {rate} burst 16kb latency 100ms"
        if delay_microseconds:
            queue = f"netem {rate} delay {delay_microseconds}us limit 100000"
        for host in self.hosts:
            host.run(f"tc qdisc replace dev eth0 root {queue}")

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread to the front's network, with the threads and programs it starts."""
        with open("/proc/thread-self/ns/net") as own:
            join(Path(f"/proc/{self.front.pid}/ns/net"))
            try:
                yield
            finally:
                _join(own.fileno(), "net")
