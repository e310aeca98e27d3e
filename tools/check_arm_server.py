"""Serves tiny models with an Arm build under QEMU, and expects the bits of the x86 build."""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from local_server import TANDEM, serve

MODELS = Path(__file__).parents[1] / "tests/fixtures/models"
CASES = [
    ("llama", "int8"),
    ("llama", "int4"),
    ("gemma3", "f32"),
    ("deepseek_v3", "int8"),
    ("qwen3_next", "bf16"),
]
# The kernels that each of QEMU's processors must get.
PROCESSORS = {"neon": "neoverse-n1", "i8mm": "max,sve=off,pauth=off"}
# Long enough for tall tiles, and with bytes that a `char` reads differently on Arm.
PROMPT = "Él dijo: «naïve café, 日本語». " + "Once upon a time there was a little robot. " * 2
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
REQUESTS: list[dict[str, Any]] = [
    {"temperature": 0, "echo": True},
    {"temperature": 0.8, "top_p": 0.9, "seed": 7},
    {
        "temperature": 0,
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
    },
]


def replies(program: Path, model: str, precision: str, *flags: str) -> list[Any]:
    choices = []
    settings = ["--precision", precision, "--threads", "2", "--device", "cpu", *flags]
    with serve(program, str(MODELS / model), *settings) as url:
        for options in REQUESTS:
            body = {"prompt": PROMPT, "max_tokens": 12, "logprobs": 3, **options}
            headers = {"Content-Type": "application/json"}
            with urlopen(Request(f"{url}/v1/completions", json.dumps(body).encode(), headers)) as r:
                [choice] = json.load(r)["choices"]
            assert choice["logprobs"]["token_logprobs"], choice
            choices.append(choice)
    return choices


def emulated(program: Path, sysroot: Path, processor: str, folder: Path) -> Path:
    """A script that runs `program` under QEMU."""
    script = folder / processor
    command = ["qemu-aarch64", "-L", str(sysroot), "-cpu", processor, str(program.resolve())]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the Arm build")
    parser.add_argument("sysroot", type=Path, help="its libraries")
    parser.add_argument("--x86", type=Path, default=TANDEM, help="the build to compare with")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for model, precision in CASES:
            expected = replies(arguments.x86, model, precision)
            for isa, processor in PROCESSORS.items():
                program = emulated(arguments.program, arguments.sysroot, processor, Path(folder))
                actual = replies(program, model, precision, "--isa", isa)
                if actual != expected:
                    sys.exit(f"{model} at {precision} differs with {isa}:\n{actual}\n{expected}")
                print(
                    f"{model} at {precision} with {isa}: the same tokens and logprobs", flush=True
                )


if __name__ == "__main__":
    main()
