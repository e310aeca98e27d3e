"""Times Tandem on a GPU, with random weights in Llama 3 8B's shape, and PyTorch in the same run."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import gpu_peer
from configs import LLAMA_3_8B
from gpu_kit import environment, write_checkpoint

PARTS = ["int8", "int4", "torch-bf16", "torch-int8", "tiles"]
OUTPUT_TOKENS = 64
FIGURES = {
    "one stream": "decode_tokens_per_second",
    "prefill of 512": "prefill_tokens_per_second",
    "64 streams, decoding": "batched_decode_tokens_per_second",
    f"64 streams, 64 tokens in and {OUTPUT_TOKENS} out": "concurrent_tokens_per_second",
}


def time_tandem(kit: Path, folder: str, precision: str) -> None:
    command = [str(kit / "tandem"), "bench", folder, "--device=cuda", f"--precision={precision}"]
    command += ["--streams=64", f"--output-tokens={OUTPUT_TOKENS}", "--repeats=5", "--json"]
    results = json.loads(subprocess.check_output(command, env=environment(kit)))
    for name, key in FIGURES.items():
        print(f"Tandem at {precision}, {name}: {results[key]:.0f} tokens/s", flush=True)
    print(f"  one stream reads {results['decode_bytes_per_second'] / 1e12:.2f} TB/s of weights")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:-1])
    arguments = parser.parse_args()
    if "tiles" in arguments.parts:
        for words in ("int8 1 16 32 64 128 512 2048", "int4 1 64"):
            command = [str(arguments.kit / "gpu_kernels"), *words.split()]
            subprocess.run(command, env=environment(arguments.kit), check=True)
    if precisions := [part for part in arguments.parts if part.startswith("int")]:
        with tempfile.TemporaryDirectory() as folder:
            start = time.monotonic()
            write_checkpoint(LLAMA_3_8B, Path(folder))
            print(f"wrote the checkpoint in {time.monotonic() - start:.0f} s", flush=True)
            for precision in precisions:
                time_tandem(arguments.kit, folder, precision)
    for weights in ("bf16", "int8"):
        if f"torch-{weights}" in arguments.parts:
            rate = gpu_peer.tokens_per_second(LLAMA_3_8B, OUTPUT_TOKENS, weights == "int8")
            print(f"PyTorch with {weights} weights, one stream: {rate:.0f} tokens/s", flush=True)


if __name__ == "__main__":
    main()
