"""What a report says of this machine."""

import platform
import re
from importlib import metadata
from pathlib import Path


def describe_versions(packages: list[str]) -> str:
    versions = [f"Python {platform.python_version()}"]
    for name in packages:
        try:
            versions.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            continue
    return ", ".join(versions)


def describe_processor() -> str:
    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{named[1]}, {platform.machine()}" if named else platform.machine()
