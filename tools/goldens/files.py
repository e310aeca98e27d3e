"""Where the fixtures live, and how their JSON is read, patched and written."""

import json
from pathlib import Path
from typing import Any

import torch

REPO = Path(__file__).resolve().parents[2]
FIXTURES = REPO / "tests" / "fixtures"
MODELS = FIXTURES / "models"
ADAPTERS = FIXTURES / "adapters"
DRAFTING = FIXTURES / "drafting"
GOLDENS = FIXTURES / "goldens"

Json = dict[str, Any]
Tensors = dict[str, torch.Tensor]
Shapes = dict[str, tuple[int, ...]]


def shapes_of(tensors: Tensors) -> Shapes:
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}


def read_json(path: Path) -> Json:
    return dict(json.loads(path.read_text()))


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def write_config(path: Path, config: Json) -> None:
    path.write_text(json.dumps(config, indent=2) + "\n")


def merge_patch(target: Json, patch: Json) -> Json:
    """A JSON merge patch: objects merge, and null removes a key."""
    merged = dict(target)
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = merge_patch(merged.get(key) or {}, value)
        else:
            merged[key] = value
    return merged


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, 5) for value in values.tolist()]
