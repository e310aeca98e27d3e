"""Trains a drafter for a model on its own replies. Serve it with `--drafter OUT`.

Run the same command again to go on after an interruption.
"""

import argparse
import fcntl
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from prompts import composed_prompts, read_prompts

PACKAGES = ["torch", "safetensors", "numpy"]
ENGINE_FLAGS = ["revision", "precision", "device", "threads"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tandem train-drafter", description=__doc__)
    parser.add_argument("--tandem", required=True, help=argparse.SUPPRESS)
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face id, a folder or a GGUF file")
    parser.add_argument("--kind", required=True, choices=["medusa", "eagle3", "mtp"])
    parser.add_argument("--out", required=True, type=Path, help="a folder for the drafter")
    parser.add_argument(
        "--data", type=Path, help="keeps replies and states, for any kind [OUT/data]"
    )
    parser.add_argument("--prompts", type=Path, help="one on each line, or .jsonl [composed]")
    for flag, default, meaning in [
        ("--tokens", 220_000, "to generate and learn from"),
        ("--reply-tokens", 192, "the most in one reply"),
        ("--epochs", 4, "passes over the replies"),
        ("--depth", 3, "how many tokens ahead it learns to guess"),
    ]:
        parser.add_argument(flag, type=positive, default=default, help=f"{meaning} [{default}]")
    for name in ENGINE_FLAGS:
        parser.add_argument(f"--{name}", help="as for serve")
    arguments = parser.parse_args()
    if arguments.depth > 16:
        parser.error("--depth must be at most 16")
    if Path(arguments.model).is_dir():
        # The drafter's config names the model, and is read from other working folders.
        arguments.model = str(Path(arguments.model).resolve())
    elif Path(arguments.model).is_file():
        arguments.model = str(Path(arguments.model).absolute())  # a link's name finds GGUF parts
    config = arguments.out / "config.json"
    if config.exists() and b'"tandem_format"' not in config.read_bytes():
        parser.error(f"{config} is not of an earlier run, and would be overwritten")
    arguments.data = arguments.data or arguments.out / "data"
    return arguments


def record(arguments: argparse.Namespace, lock: int) -> None:
    """The program holds the lock too, in case it outlives this one."""
    prompts = read_prompts(arguments.prompts) if arguments.prompts else composed_prompts()
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.data / "prompts.json"
    path.write_text(json.dumps({"prompts": prompts}))
    flags = {name: getattr(arguments, name) for name in [*ENGINE_FLAGS, "data", "tokens"]}
    flags |= {"prompts": path, "reply-tokens": arguments.reply_tokens}
    given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    command = [arguments.tandem, "record-states", *given, "--", arguments.model]
    if status := subprocess.call(command, pass_fds=[lock]):
        sys.exit(max(status, 1))


def main() -> None:
    arguments = parse_arguments()
    if missing := [name for name in PACKAGES if not importlib.util.find_spec(name)]:
        sys.exit(
            f"error: training needs more packages: {sys.executable} -m pip install "
            f"{' '.join(missing)}. TANDEM_PYTHON may name another Python"
        )
    arguments.data.mkdir(parents=True, exist_ok=True)
    with (arguments.data / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"error: another run is recording in {arguments.data}. Wait for it")
        record(arguments, lock.fileno())
    # Threads that spin waste shared cores. OpenMP reads this once, when torch is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from training import train

    train(arguments)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted. The same command goes on from here")
