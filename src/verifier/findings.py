"""What a check finds."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

Json = dict[str, Any]


class Verdict(Enum):
    AGREES = "agrees"
    DIFFERS = "DIFFERS"
    SKIPPED = "skipped"
    FAILED = "FAILED"


@dataclass
class Finding:
    check: str
    verdict: Verdict
    summary: str
    details: list[str] = field(default_factory=list)


class CannotCompare(Exception):
    """One side gives no result. The message says why, and what to do."""
