"""Tandem's commands, as the comparison runs them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peer import output_of
from serving import BUILD, NO_DRAFTS


@dataclass
class Tandem:
    checkpoint: Path
    threads: int
    isa: str | None = None
    program: Path = BUILD / "tandem"

    def command(self, name: str, precision: str, *flags: str) -> list[str | Path]:
        settings = ["--precision", precision, "--threads", str(self.threads), *NO_DRAFTS]
        if self.isa:
            settings += ["--isa", self.isa]
        return [self.program, name, self.checkpoint, *settings, *flags]

    def bench(
        self, precision: str, prompt: int = 1, output: int = 1, streams: int = 1, repeats: int = 1
    ) -> Any:
        sizes = ["--prompt-tokens", str(prompt), "--output-tokens", str(output)]
        sizes += ["--streams", str(streams), "--repeats", str(repeats)]
        return json.loads(output_of(self.command("bench", precision, *sizes, "--json")))
