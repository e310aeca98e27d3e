"""Compiles Tandem for its wheel, or takes it from the build folder that TANDEM_BUILD names."""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def run(*command: str | Path) -> None:
    # The build runs a pip of its own, which must not see the packages of the one that runs this.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if subprocess.run(command, env=environment).returncode != 0:
        raise SystemExit(f"error: {Path(command[0]).name} has failed; the lines above say why")


def compile_program(source: Path) -> Path:
    build = source / "build/wheel"
    run(source / "tools/setup.sh", "--check", "build")
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", "--log-level=WARNING")
    run("cmake", "--build", build, "--target", "tandem", "-j", str(len(os.sched_getaffinity(0))))
    return build


class ProgramHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = os.environ.get("TANDEM_BUILD") or compile_program(Path(self.root))
        self.prefix = Path(tempfile.mkdtemp(prefix="tandem-wheel-"))
        run("cmake", "--install", build, "--prefix", self.prefix, "--strip")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"
        build_data["force_include"][str(self.prefix / "libexec/tandem")] = "tandem/libexec"
        for folder in ("man", "bash-completion", "zsh", "fish"):
            build_data["shared_data"][str(self.prefix / "share" / folder)] = f"share/{folder}"
        licenses = self.prefix / "share/doc/tandem/licenses"
        build_data["force_include"][str(licenses)] = "tandem/licenses"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.prefix)
