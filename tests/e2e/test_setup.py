"""What tools/setup.sh asks for on each system. Its apt-get and dpkg-query are mocks."""

import os
import shutil
import subprocess

import pytest
from program import REPO


def set_up(folder, os_release, *arguments, tools=()):
    (folder / "os-release").write_text(os_release)
    for name, script in {
        "dpkg-query": "exit 1",
        "apt-get": 'echo "apt-get $*"',
        "id": "echo 0",
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    for name in ("bash", "dirname", "env", "tr", *tools):
        os.symlink(shutil.which(name), folder / name)
    env = {"PATH": str(folder), "HOME": str(folder), "OS_RELEASE": str(folder / "os-release")}
    return subprocess.run(
        [REPO / "tools/setup.sh", *arguments], env=env, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("os_release", "wanted", "unwanted"),
    [
        ("VERSION_CODENAME=bookworm", "libboost1.81-dev", "libboost-dev"),
        ("VERSION_CODENAME=trixie", "chromium", "libboost1.81-dev"),
        ("VERSION_CODENAME=jammy\nUBUNTU_CODENAME=jammy", "g++-12", "prometheus-cpp-dev"),
        ("VERSION_CODENAME=wilma\nUBUNTU_CODENAME=noble", "prometheus-cpp-dev", "chromium"),
    ],
)
def test_a_known_system_gets_its_own_packages(tmp_path, os_release, wanted, unwanted):
    installed = set_up(tmp_path, os_release, "build", "test").stdout.splitlines()[-1].split()
    assert installed[:2] == ["apt-get", "install"]
    assert wanted in installed and unwanted not in installed


def test_a_check_installs_nothing(tmp_path):
    result = set_up(tmp_path, "VERSION_CODENAME=trixie", "--check", "build")
    assert (result.returncode, result.stdout) == (1, "")
    assert "apt-get install ca-certificates" in result.stderr


def test_another_system_learns_what_is_missing(tmp_path):
    result = set_up(tmp_path, "ID=fedora", "build", tools=["g++", "cmake"])
    assert (result.returncode, result.stdout) == (1, "")
    assert "Ninja" in result.stderr
    assert "CMake" not in result.stderr and "OpenSSL" not in result.stderr
