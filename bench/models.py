"""The benchmark's models by name. Each is downloaded or written when it is first needed."""

import os
from pathlib import Path

import configs
from huggingface_hub import snapshot_download
from random_checkpoints import write_checkpoint

PUBLISHED_MODELS = {
    "135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "1.7B": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "SmolLM3": "HuggingFaceTB/SmolLM3-3B",
    "Granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
}
RANDOM_MODELS = {
    "1B": configs.LLAMA_3_2_1B,
    "DeepSeek": configs.DEEPSEEK_V2_LITE,
    "Qwen3.5": configs.QWEN_3_5_0_8B,
}
NAMES = [*PUBLISHED_MODELS, *RANDOM_MODELS]


def download(name: str) -> Path:
    files = ["*.json", "*.jinja", "model*.safetensors"]
    return Path(snapshot_download(PUBLISHED_MODELS[name], allow_patterns=files))


def smollm2() -> Path:
    return download("135M")


def checkpoint(name: str, work: Path) -> Path:
    if name in PUBLISHED_MODELS:
        return download(name)
    folder = work / name / "checkpoint"
    if not (folder / "config.json").exists():
        write_checkpoint(RANDOM_MODELS[name], smollm2(), folder)
        os.sync()  # so that no write-back runs beside a measurement
    return folder
