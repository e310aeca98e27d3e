"""The installed program, away from the checkout."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import program
import pytest
from program import REPO, TANDEM, TINY_MODELS, refusal, serve

BUILD = TANDEM.parent
BODY = {"prompt": "one two", "max_tokens": 8, "temperature": 0, "logprobs": 0}
needs_dpkg = pytest.mark.skipif(
    not shutil.which("dpkg-shlibdeps"), reason="packages are made with dpkg"
)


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
    assert "tandem serve" in (prefix / "share/man/man1/tandem.1").read_text().replace("\\&", "")
    assert (prefix / "share/bash-completion/completions/tandem").stat().st_size > 0
    library = "libtandem-cuda.so"
    assert (programs / library).exists() == (BUILD / library).exists()
    assert "--kind" in run(program.TANDEM, "train-drafter", "--help")
    monkeypatch.setenv("TANDEM_PYTHON", sys.executable)
    assert "agrees" in run(program.TANDEM, "verify", TINY_MODELS / "llama", "--layers=0")


def test_cmake_installs_under_any_prefix(tmp_path, expected, monkeypatch):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    check_installed(tmp_path, expected, monkeypatch)


@needs_dpkg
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


def test_the_core_runs_alone_and_says_what_ranks_need(tmp_path, expected, monkeypatch):
    assert not re.search("grpc|mpi|cuda|protobuf", run("ldd", TANDEM))
    assert "apt install openmpi-bin" in refusal(
        TINY_MODELS / "llama", "--pipeline=2", env={"PATH": "/none"}
    )
    monkeypatch.setattr(program, "TANDEM", shutil.copy(TANDEM, tmp_path))
    with serve(TINY_MODELS / "llama") as server:
        assert server.post("/v1/completions", BODY).json()["choices"] == expected
    assert "built without ranks" in refusal(TINY_MODELS / "llama", "--pipeline=2")
    assert run(program.TANDEM, "--version").count("not in this build") == 2


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release") / "out"
    run(sys.executable, REPO / "packaging/release.py", BUILD, folder)
    return folder


@needs_dpkg
def test_a_release_has_checksums_and_keeps_to_its_glibc(release):
    checked = subprocess.check_output(
        ["sha256sum", "--check", "SHA256SUMS"], cwd=release, text=True
    )
    assert checked.count(": OK") == 3
    if platform.freedesktop_os_release().get("VERSION_CODENAME") in ("bookworm", "jammy"):
        [wheel] = release.glob("*.whl")
        assert min(map(int, re.findall(r"manylinux_2_(\d+)", wheel.name))) <= 35
    [package] = release.glob("*.deb")
    assert "libcurl" not in run("dpkg-deb", "--field", package, "Depends")
    assert {"./usr/bin/tandem", "./etc/default/tandem"} <= set(
        run("dpkg-deb", "--contents", package).split()
    )


@needs_dpkg
def test_the_tarball_brings_its_libraries_and_their_licences(
    release, tmp_path, expected, monkeypatch
):
    [tarball] = release.glob("*.tar.gz")
    assert tarball.stat().st_size < 40e6
    run("tar", "-xf", tarball, "-C", tmp_path)
    prefix = tmp_path / "tandem"
    programs = [prefix / "libexec/tandem" / name for name in ("tandem", "libtandem-grpc.so")]
    outside = {
        name
        for name, path in re.findall(r"(\S+)\.so\S* => (.+)", run("ldd", *programs))
        if not path.startswith(str(prefix))
    }
    assert outside <= {"libc", "libm", "libgcc_s", "libstdc++", "libz", "libresolv"}
    licences = prefix / "share/doc/tandem/licenses"
    assert "Daniel Stenberg" in next(licences.glob("libcurl*.txt")).read_text()
    assert (licences / "xgrammar/NOTICE").exists()
    check_installed(prefix, expected, monkeypatch)


@needs_dpkg
def test_the_wheel_gives_the_command_and_the_package(release, tmp_path, expected, monkeypatch):
    run(sys.executable, "-m", "venv", tmp_path)
    python = tmp_path / "bin/python"
    run(python, "-m", "pip", "install", "--no-index", *release.glob("*.whl"))
    monkeypatch.chdir("/")
    monkeypatch.setattr(program, "TANDEM", tmp_path / "bin/tandem")
    with serve(TINY_MODELS / "llama") as server:
        assert server.post("/v1/completions", BODY).json()["choices"] == expected
    script = """import sys, tandem
params = tandem.SamplingParams(max_tokens=8, temperature=0)
text = tandem.LLM(sys.argv[1]).generate("one two", params)[0].outputs[0].text
print(ascii([f"tandem {tandem.__version__}", text]))"""
    version = run(TANDEM, "--version").splitlines()[0]
    assert run(python, "-c", script, TINY_MODELS / "llama").strip() == ascii(
        [version, expected[0]["text"]]
    )
