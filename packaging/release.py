"""Packs a build as a wheel, a tarball and a .deb that bring their libraries along."""

import argparse
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from licenses import copy_cuda_license, find_originals, write_licenses

PACKAGING = Path(__file__).resolve().parent
PROMISED_GLIBC = (2, 35)  # Ubuntu 22.04's
CUDA_LIBRARY = "libtandem-cuda.so"
MPI_LIBRARY = "libmpi.so.40"  # it must be the one of the mpirun that starts the ranks
CONTROL = """Package: tandem
Version: {version}
Architecture: {architecture}
Maintainer: Tandem's maintainers
Installed-Size: {kib}
Section: science
Priority: optional
Depends: adduser, ca-certificates, libc6 (>= {glibc}), libstdc++6 (>= 12), zlib1g
Recommends: openmpi-bin
Description: LLM inference server for CPUs and NVIDIA GPUs
 Serves language models over OpenAI's, Anthropic's, Ollama's and TGI's APIs,
 on one machine or several.
"""


def run(*command: str | Path, **variables: str) -> str:
    # auditwheel looks for patchelf on the PATH.
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, **variables}
    done = subprocess.run(
        command, cwd=PACKAGING.parent, env=environment, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise SystemExit(
            f"error: {' '.join(map(str, command))} has failed:\n{done.stdout}{done.stderr}"
        )
    return done.stdout


def unpack_portable_wheel(build: Path, work: Path) -> Path:
    """Gives the package's folder, in which libexec/lib has the libraries."""
    run("hatchling", "build", "--target=wheel", "-d", work / "plain", TANDEM_BUILD=str(build))
    [plain] = (work / "plain").iterdir()
    repair = ["--lib-sdir=/libexec/lib", f"--exclude={MPI_LIBRARY}", "--zip-compression-level=0"]
    run("auditwheel", "repair", *repair, "-w", work / "repaired", plain)
    run("wheel", "unpack", "-d", work / "unpacked", *(work / "repaired").iterdir())
    [package] = (work / "unpacked").glob("*/tandem")

    programs = [build / file.name for file in (package / "libexec").iterdir() if file.is_file()]
    originals = find_originals(package / "libexec/lib", programs)
    if (package / "libexec" / CUDA_LIBRARY).exists():
        cache = (build / "CMakeCache.txt").read_text()
        [runtime] = re.findall(r"TANDEM_CUDART:\w+=(.*)", cache)
        copy_cuda_license(package / "licenses", Path(runtime).resolve())
    write_licenses(
        package / "licenses", originals, platform.freedesktop_os_release()["PRETTY_NAME"]
    )
    return package


def install(build: Path, package: Path, prefix: Path) -> None:
    """As `cmake --install` does, but with the wheel's programs."""
    run("cmake", "--install", build, "--prefix", prefix)
    for source, target in [
        ("libexec", "libexec/tandem"),
        ("licenses", "share/doc/tandem/licenses"),
    ]:
        shutil.rmtree(prefix / target)
        shutil.copytree(package / source, prefix / target)


def write_deb(build: Path, root: Path, version: str, glibc: str, out: Path) -> None:
    run("cmake", "--install", build, "--component", "service", DESTDIR=str(root))
    (root / "DEBIAN").mkdir()
    for name in ("conffiles", "postinst", "prerm", "postrm"):
        copy = shutil.copyfile(PACKAGING / name, root / "DEBIAN" / name)
        copy.chmod(0o644 if name == "conffiles" else 0o755)
    control = CONTROL.format(
        version=version,
        architecture=run("dpkg", "--print-architecture").strip(),
        kib=run("du", "-sk", root).split()[0],
        glibc=glibc,
    )
    (root / "DEBIAN/control").write_text(control)
    run("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, out)


def write_checksums(out: Path) -> None:
    files = sorted(out.iterdir())
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (out / "SHA256SUMS").write_text("".join(lines))


def release(build: Path, work: Path, out: Path) -> None:
    package = unpack_portable_wheel(build, work)
    run("wheel", "pack", "-d", out, package.parent)
    [wheel] = out.iterdir()
    version = wheel.name.split("-")[1]
    glibc = min((int(a), int(b)) for a, b in re.findall(r"manylinux_(\d+)_(\d+)", wheel.name))
    if glibc > PROMISED_GLIBC:
        print(
            "warning: these need a newer glibc than Ubuntu 22.04's. Build on that or on Debian 12"
        )

    install(build, package, work / "tandem")
    tarball = out / f"tandem-{version}-linux-{platform.machine()}.tar.gz"
    run("tar", "-czf", tarball, "--owner=0", "--group=0", "--sort=name", "-C", work, "tandem")
    (work / "root").mkdir()
    (work / "tandem").rename(work / "root/usr")
    write_deb(build, work / "root", version, "{}.{}".format(*glibc), out)
    write_checksums(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    arguments = parser.parse_args()
    os.umask(0o022)
    arguments.out.mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="tandem-release-") as work:
        release(arguments.build.resolve(), Path(work), arguments.out.resolve())
    for file in sorted(arguments.out.iterdir()):
        print(f"{file.stat().st_size / 1e6:6.1f} MB  {file}")


if __name__ == "__main__":
    main()
