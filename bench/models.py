"""The benchmark's models by name. Each is downloaded or written when it is first needed."""

import os
from pathlib import Path

import configs
from huggingface_hub import snapshot_download
from random_checkpoints import write_checkpoint

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
RANDOM_MODELS = {
    "1B": configs.LLAMA_3_2_1B,
    "DeepSeek": configs.DEEPSEEK_V2_LITE,
    "Qwen3.5": configs.QWEN_3_5_0_8B,
}
NAMES = ["135M", *RANDOM_MODELS]


def smollm2() -> Path:
    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors"]))


def checkpoint(name: str, work: Path) -> Path:
    if name == "135M":
        return smollm2()
    folder = work / name / "checkpoint"
    if not (folder / "config.json").exists():
        write_checkpoint(RANDOM_MODELS[name], smollm2(), folder)
        os.sync()  # so that no write-back runs beside a measurement
    return folder
