"""Gathers the licences of what a release holds, from the packages that it was built with."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

# A file of each library that is compiled in. Backports bring their own licences.
COMPILED_IN = [
    Path("/usr/include/boost/version.hpp"),
    Path("/usr/include/CLI/CLI.hpp"),
    Path("/usr/include/nlohmann/json.hpp"),
]
HEAD = """This release holds files of these packages, whose licences lie beside this file. The
libraries are unchanged but for their names and search paths, and may be replaced. On {system},
`apt-get source SOURCE=VERSION` gives the source of each.

"""


def query(*arguments: str) -> str:
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True).stdout


def package_of(file: Path) -> str:
    # dpkg knows a file under only one of /lib and /usr/lib.
    found = query("--search", str(file), str(file).removeprefix("/usr"))
    if not found:
        raise SystemExit(f"error: {file} belongs to no package, so its licence is unknown")
    return found.split(": ")[0]


def find_originals(bundled: Path, programs: Iterable[Path]) -> list[Path]:
    """Of the libraries in `bundled`, whose names have gained a hash."""
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    paths = {
        path.name: path for path in map(Path.resolve, map(Path, re.findall(r"=> (/\S+)", linked)))
    }
    return [paths[re.sub(r"-[0-9a-f]{8}(?=\.)", "", file.name)] for file in bundled.iterdir()]


def copy_cuda_license(folder: Path, runtime: Path) -> None:
    """NVIDIA's installer, its Python wheels and the system's packages each have their own place."""
    places = (
        "EULA.txt",
        "*/nvidia_cuda_runtime*/licenses/*",
        "share/doc/nvidia-cuda-dev/copyright",
    )
    for found in (
        file for root in runtime.parents[:4] for place in places for file in root.glob(place)
    ):
        shutil.copyfile(found, folder / "cuda-runtime.txt")
        return
    raise SystemExit(f"error: the licence of {runtime} is missing. Install cuda-documentation")


def write_licenses(folder: Path, files: Iterable[Path], system: str) -> None:
    lines = []
    for package in sorted(
        {package_of(file) for file in [*files, *filter(Path.exists, COMPILED_IN)]}
    ):
        name = package.split(":")[0]
        text = Path("/usr/share/doc", name, "copyright").read_bytes()
        (folder / f"{name}.txt").write_bytes(text)
        lines.append(
            query(
                "--show", "--showformat=${Package}: ${source:Package}=${source:Version}\n", package
            )
        )
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")  # they cite these
    (folder / "README.txt").write_text(HEAD.format(system=system) + "".join(lines))
