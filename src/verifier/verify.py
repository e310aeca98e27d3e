"""Compares Tandem with transformers on a checkpoint, and prints a report to paste into a bug.

The exit status is 0 if all checks agree, 3 if one differs, and another if they could not be made.
"""

import argparse
import importlib.util
import os
import sys
import tempfile
from pathlib import Path

DIFFERED = 3


def count(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError(f"must not be negative, but is {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tandem verify", description=__doc__)
    add = parser.add_argument
    add("--tandem", required=True, help=argparse.SUPPRESS)
    add("model", metavar="MODEL", help="a Hugging Face id, a folder or a GGUF file")
    add("--reference", metavar="ID_OR_FOLDER", help="what transformers loads [MODEL]")
    add("--layers", type=count, help="only the first ones; 0 checks only text [all]")
    add("--tokens", type=count, help="the length of the prompt [past the model's window]")
    add(
        "--precision",
        choices=["f32", "bf16", "int8", "int4", "stored"],
        default="f32",
        help="Tandem's; unless it is f32, transformers takes bf16 [f32]",
    )
    add("--tolerance", choices=["exact", "8-bit", "4-bit"], help="[as fits the precision]")
    add("--trust-remote-code", action="store_true", help="let transformers run the model's code")
    for name in ["revision", "chat-template", "device", "isa", "threads"]:
        add(f"--{name}", help="as for serve")
    arguments = parser.parse_args()
    if arguments.tokens is not None and arguments.tokens < 2:
        parser.error("--tokens must be at least 2")
    return arguments


def require_packages(arguments: argparse.Namespace) -> None:
    needed = ["transformers", "jinja2", "numpy"] + ([] if arguments.layers == 0 else ["torch"])
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        spare = " With --layers 0, which checks only text, torch is not needed."
        sys.exit(
            f"error: verifying needs more packages: {sys.executable} -m pip install "
            f"{' '.join(missing)}. TANDEM_PYTHON may name another Python."
            + (spare if "torch" in missing else "")
        )


def main() -> int:
    arguments = parse_arguments()
    require_packages(arguments)
    # These are read once, on import. The hub's kernels are remote code too.
    os.environ["USE_HUB_KERNELS"] = "0"
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from findings import Verdict
    from verification import Verification

    with tempfile.TemporaryDirectory(prefix="tandem-verify-") as folder:
        report = Verification(arguments, Path(folder)).run()
    print(report.text())
    return {Verdict.AGREES: 0, Verdict.DIFFERS: DIFFERED}.get(report.verdict(), 1)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
