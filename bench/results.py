"""Keeps every figure in one JSON file: by model, then by row, then by peer or by name."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from files import read_json
from table import ratio_row, ratios

FILE_NAME = "results.json"
LLAMA_CPP = "llama.cpp"
OPENVINO = "OpenVINO"


@dataclass
class Results:
    path: Path
    model: str
    threads: int
    isa: str | None

    def save(self, row: str, name: str, **figures: Any) -> None:
        """Replaces that entry alone. A row that was run with --isa is kept beside the plain one."""
        everything = read_json(self.path) if self.path.exists() else {}
        rows = everything.setdefault(self.model, {})
        entries = rows.setdefault(f"{row} {self.isa}" if self.isa else row, {})
        now = datetime.now(UTC).isoformat(timespec="seconds")
        entries[name] = {**figures, "threads": self.threads, "isa": self.isa, "time": now}
        partial = self.path.with_suffix(".partial")
        partial.write_text(json.dumps(everything, indent=1))
        partial.replace(self.path)


@dataclass
class Contender:
    peer: str
    form: str
    settings: object


def report_rates(
    results: Results, row: str, title: str, other: Contender, ours: list[float], theirs: list[float]
) -> None:
    ratio_row(f"{title}, against {other.peer} {other.form}", ours, theirs)
    rates = {"ours": ours, "theirs": theirs, "ratios": ratios(ours, theirs)}
    results.save(row, other.peer, title=title, form=other.form, settings=other.settings, **rates)
