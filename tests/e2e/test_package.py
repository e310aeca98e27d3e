"""The installed program, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import program
import pytest
from program import REPO, TANDEM, TINY_MODELS, serve

BUILD = TANDEM.parent
BODY = {"prompt": "one two", "max_tokens": 8, "temperature": 0, "logprobs": 0}


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def expected():
    with serve(TINY_MODELS / "llama") as server:
        return server.post("/v1/completions", BODY).json()["choices"]


def check_installed(prefix, expected, monkeypatch):
    monkeypatch.setattr(program, "TANDEM", prefix / "bin/tandem")
    monkeypatch.chdir("/")
    with serve(TINY_MODELS / "llama", "--pipeline", "2") as server:
        assert server.post("/v1/completions", BODY).json()["choices"] == expected
        assert "<html" in server.get("/", headers={"Accept": "text/html"}).text
    programs = prefix / "libexec/tandem"
    for installed in filter(Path.is_file, programs.iterdir()):
        assert str(REPO) not in run("readelf", "--dynamic", installed)
    library = "libtandem-cuda.so"
    assert (programs / library).exists() == (BUILD / library).exists()
    assert "--kind" in run(program.TANDEM, "train-drafter", "--help")
    monkeypatch.setenv("TANDEM_PYTHON", sys.executable)
    assert "agrees" in run(program.TANDEM, "verify", TINY_MODELS / "llama", "--layers=0")


def test_cmake_installs_under_any_prefix(tmp_path, expected, monkeypatch):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    check_installed(tmp_path, expected, monkeypatch)


def test_the_package_holds_the_programs_and_the_service(tmp_path, expected, monkeypatch):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob("tandem_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    for needed in ("openmpi-bin", "libgrpc++", "libcurl"):
        assert needed in depends
    root = tmp_path / "root"
    run("dpkg-deb", "--extract", package, root)
    assert "/usr/bin/tandem serve" in (root / "lib/systemd/system/tandem.service").read_text()
    assert (root / "etc/default/tandem").stat().st_mode & 0o077 == 0  # it may hold keys
    check_installed(root / "usr", expected, monkeypatch)
