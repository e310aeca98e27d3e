"""Writes checkpoints and LoRA adapters with random weights. A folder's config comes last."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from configs import Config
from files import write_bf16_tensors
from numpy.typing import NDArray
from padded_tokenizer import write_padded_tokenizer
from shapes import Shapes, tensor_shapes


class Normal(NamedTuple):
    mean: float = 0
    deviation: float = 0.02


# By the end of a tensor's name; the first that fits counts.
DISTRIBUTIONS = {
    "llama": {"norm.weight": Normal(mean=1)},
    "deepseek_v2": {
        "norm.weight": Normal(mean=1),
        # A faint embedding drowns in attention's average, which sends all tokens to a few experts.
        "embed_tokens.weight": Normal(deviation=1),
    },
    "qwen3_5_text": {
        # Over a faint embedding, so many layers amplify rounding until divergences say little.
        "embed_tokens.weight": Normal(deviation=0.5),
        # Its norms add one to their weights. The last tames the tied head's logits.
        "model.norm.weight": Normal(mean=-0.95, deviation=0),
        "linear_attn.norm.weight": Normal(mean=1),  # the only one that adds nothing
        # Smaller taps would leave the recurrence's output below its norm's epsilon.
        "conv1d.weight": Normal(deviation=0.5),
        # The heads then remember from a few tokens to a few hundred.
        "A_log": Normal(deviation=1),
        "dt_bias": Normal(mean=-4, deviation=1),
    },
}


def write_weights(path: Path, shapes: Shapes, seed: int, unusual: dict[str, Normal]) -> None:
    random = np.random.default_rng(seed)

    def draw(name: str) -> NDArray[np.float32]:
        normal = next((unusual[end] for end in unusual if name.endswith(end)), Normal())
        values = random.standard_normal(shapes[name], dtype=np.float32)
        values *= normal.deviation
        values += normal.mean
        return values

    path.parent.mkdir(parents=True, exist_ok=True)
    write_bf16_tensors(path, shapes, draw)


def write_checkpoint(config: Config, tokenizer_source: Path, folder: Path) -> None:
    unusual = DISTRIBUTIONS[config["model_type"]]
    write_weights(folder / "model.safetensors", tensor_shapes(config), 0, unusual)
    write_padded_tokenizer(tokenizer_source, config["vocab_size"], folder)
    (folder / "config.json").write_text(json.dumps(config))


def write_adapter(base: Config, rank: int, seed: int, folder: Path) -> None:
    """Adapts every projection, in PEFT's format."""
    shapes: Shapes = {}
    targets = set()
    for name, shape in tensor_shapes(base).items():
        module = name.removesuffix(".weight")
        if module.endswith("_proj"):
            outputs, inputs = shape
            shapes[f"base_model.model.{module}.lora_A.weight"] = (rank, inputs)
            shapes[f"base_model.model.{module}.lora_B.weight"] = (outputs, rank)
            targets.add(module.rpartition(".")[2])
    write_weights(folder / "adapter_model.safetensors", shapes, seed, {})
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": sorted(targets)}
    (folder / "adapter_config.json").write_text(json.dumps(config))
