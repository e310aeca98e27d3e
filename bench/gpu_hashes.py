"""Usage: gpu_hashes.py KIT

Serves random weights in real shapes on the CPU, on the GPU and on both, and demands the same
logprobs and tokens of each. The requests run at once, with drafts.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from configs import DEEPSEEK_V2_LITE, LLAMA_3_8B, QWEN_3_5_0_8B, Config
from gpu_kit import environment, write_checkpoint

# Each with a precision, and the GiB of a GPU that holds only a part of it.
MODELS: list[tuple[Config, str, float]] = [
    ({**LLAMA_3_8B, "num_hidden_layers": 3, "vocab_size": 32000}, "int8", 0.9),
    ({**DEEPSEEK_V2_LITE, "num_hidden_layers": 3, "vocab_size": 32000}, "int4", 0.75),
    ({**QWEN_3_5_0_8B, "vocab_size": 32000}, "int8", 0.6),
]


def requests() -> list[dict[str, Any]]:
    long = [(7 * i * i) % 30011 for i in range(700)]
    return [
        {"prompt": long, "temperature": 0, "echo": True, "logprobs": 1},
        {"prompt": long[:300] + long[:40] * 3, "temperature": 0},
        {"prompt": long[:5], "temperature": 0.9, "seed": 1, "logprobs": 3, "n": 3},
        *({"prompt": long[i : 9 * i], "temperature": 0, "logprobs": 2} for i in range(1, 12)),
    ]


def hash_of_replies(url: str) -> str:
    def choices(body: dict[str, Any]) -> Any:
        data = json.dumps({**body, "max_tokens": 24, "ignore_eos": True}).encode()
        call = urllib.request.Request(
            f"{url}/v1/completions", data, {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(call, timeout=600) as reply:
            return json.load(reply)["choices"]

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(choices, requests()))
    return hashlib.sha256(json.dumps(replies).encode()).hexdigest()[:16]


def serve_and_hash(kit: Path, folder: str, flags: list[str]) -> tuple[str, str]:
    """Returns the hash, and what the server says of its device."""
    command = [str(kit / "tandem"), "serve", folder, "--port=0", "--max-total-tokens=1024", *flags]
    with subprocess.Popen(command, env=environment(kit), stderr=subprocess.PIPE, text=True) as run:
        try:
            log = ""
            for line in run.stderr or ():
                log += line
                if address := re.search(r"listening on (\S+)", line):
                    return hash_of_replies(address[1]), re.findall(r"device: (.*)", log)[0]
            raise SystemExit(log)
        finally:
            run.terminate()


def main() -> int:
    kit = Path(sys.argv[1])
    differs = False
    for config, precision, part in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            write_checkpoint(config, Path(folder))
            hashes = set()
            for flags in (
                ["--device=cpu", "--speculate=off"],
                ["--device=cuda", "--speculate=3"],
                ["--device=cuda", f"--gpu-memory-gib={part}"],
            ):
                found, device = serve_and_hash(kit, folder, [f"--precision={precision}", *flags])
                print(f"{config['model_type']} at {precision}: {found} on {device}", flush=True)
                hashes.add(found)
            if "the CPU keeps" not in device:
                raise SystemExit(f"{part} GiB was meant to hold only a part of this model")
            differs |= len(hashes) > 1
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
