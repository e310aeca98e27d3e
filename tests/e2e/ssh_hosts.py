"""Gives test hosts names, and an sshd each.

The front and the hosts see files of their own in place of the machine's accounts, names and ssh
settings, so Tandem needs no flag but --hosts, and nothing of the machine's set-up is read.
"""

import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from hosts import WatchedNetwork, job_processes, listening_ports, wait_until
from namespaces import FRONT_ADDRESS, Host, join, search_path
from program import TOOLS_CACHE

DOMAIN = "rack.test"
# All are root. ssh takes the first unless it is told otherwise, and the last has no key.
USERS = ["usual", "other", "keyless"]


def make_key(path: Path) -> str:
    """Returns the public one."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


class Logins:
    def __init__(self, network: WatchedNetwork, folder: Path) -> None:
        self.network, self._folder = network, folder
        self._sshd = shutil.which("sshd", path=f"/usr/sbin:{TOOLS_CACHE}/openssh/sbin")
        if not self._sshd or not shutil.which("ssh"):
            pytest.skip("sshd is missing. `tools/setup.sh hosts` unpacks it")
        settings = folder / "ssh"
        settings.mkdir()
        self.known_hosts = settings / "ssh_known_hosts"
        self.known_hosts.write_text("* " + make_key(folder / "host_key"))
        public_key = make_key(folder / "key")
        for user in USERS[:-1]:
            (folder / f"{user}.keys").write_text(public_key)
        (settings / "ssh_config").write_text(
            f"IdentityFile {folder}/key\nIdentityAgent none\nKexAlgorithms curve25519-sha256\n"
        )
        names = [f"{host.address} {host.name} {host.name}.{DOMAIN}" for host in network.hosts]
        names += ["127.0.0.1 localhost", f"{FRONT_ADDRESS} {socket.gethostname()}"]
        (folder / "hosts").write_text("\n".join(names) + "\n")
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        homes = [(network.front, folder), *((host, host.home) for host in network.hosts)]
        for shell, home in homes:
            accounts = [f"{user}:*:0:0::{home}:/bin/sh\n" for user in USERS]
            (home / "passwd").write_text("".join(accounts) + "sshd:*:99:99::/:/bin/false\n")
            for file in (home / "passwd", folder / "hosts", folder / "nsswitch.conf", settings):
                shell.see(file, instead_of=Path("/etc") / file.name)
        for host in network.hosts:
            host.run("mount -t tmpfs -o mode=755 run /run && mkdir /run/sshd")
            self.start_sshd(host)

    def start_sshd(self, host: Host) -> None:
        config, log = host.home / "sshd_config", host.home / "sshd.log"
        # From 9.8 on it has further programs, which an unpacked one would not find.
        programs = Path(self._sshd).parents[1].glob("lib/openssh/sshd-*")
        paths = "".join(f"{path.name.title().replace('-', '')}Path {path}\n" for path in programs)
        config.write_text(
            f"{paths}ListenAddress {host.address}\nHostKey {self._folder}/host_key\n"
            f"AuthorizedKeysFile {self._folder}/%u.keys\n"
            "PermitRootLogin yes\nStrictModes no\nPidFile none\n"
            f'SetEnv TMPDIR={host.temporary} "PATH={search_path()}"\n'
        )
        command = shlex.join([self._sshd, "-D", "-f", str(config), "-E", str(log)])
        host.run(f"({command} </dev/null >/dev/null &)")
        wait_until(
            lambda: any(22 in listening_ports(pid) for pid in job_processes(host)), "sshd listens"
        )

    def enter_front(self) -> None:
        """As a program's `preexec_fn`."""
        folder = os.getcwd()
        join(Path(f"/proc/{self.network.front.pid}/ns/mnt"))
        os.chdir(folder)
        os.environ["HOME"] = str(self._folder)
