"""Runs one model with OpenVINO, in its environment. openvino_peer.py starts it.

`generate` answers each line of JSON with another. `logits` acts as dump_logits.cc does.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import openvino
import openvino_genai


def load_pipeline(folder: Path, paged: bool, properties: dict[str, Any]) -> Any:
    if not paged:
        return openvino_genai.LLMPipeline(folder, "CPU", ATTENTION_BACKEND="SDPA", **properties)
    scheduler = openvino_genai.SchedulerConfig()
    scheduler.enable_prefix_caching = False
    scheduler.max_num_batched_tokens = 4096  # any of the prompts in one step
    scheduler.cache_size = 1  # GB, so that it need not grow during a run
    return openvino_genai.LLMPipeline(folder, "CPU", scheduler_config=scheduler, **properties)


def generate(pipeline: Any, prompts: list[list[int]], output_tokens: int) -> dict[str, float]:
    config = openvino_genai.GenerationConfig(max_new_tokens=output_tokens, ignore_eos=True)
    tokens = np.array(prompts, np.int64)
    inputs = openvino_genai.TokenizedInputs(
        openvino.Tensor(tokens), openvino.Tensor(np.ones_like(tokens))
    )
    start = time.perf_counter()
    reply = pipeline.generate(inputs, config)
    seconds = time.perf_counter() - start
    if [len(output) for output in reply.tokens] != [output_tokens] * len(prompts):
        raise RuntimeError(f"OpenVINO did other work than was asked: {reply.tokens}")
    return {"seconds": seconds, "first_token": reply.perf_metrics.get_ttft().mean / 1000}


def dump_logits(
    folder: Path, properties: dict[str, Any], length: int, first: int, out: BinaryIO
) -> None:
    model = openvino.Core().compile_model(folder / "openvino_model.xml", "CPU", properties)
    request = model.create_infer_request()
    for tokens in np.frombuffer(sys.stdin.buffer.read(), np.int32).reshape(-1, 1, length):
        request.reset_state()
        inputs = {
            "input_ids": tokens.astype(np.int64),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(length)[None],
            "beam_idx": np.zeros(1, np.int32),
        }
        out.write(request.infer(inputs)["logits"][0, first:].tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["generate", "logits"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("settings", type=json.loads)
    parser.add_argument("sizes", type=int, nargs="*", help="LENGTH and FIRST, for logits")
    arguments = parser.parse_args()
    settings = arguments.settings
    properties = {
        "INFERENCE_NUM_THREADS": arguments.threads,
        "ENABLE_HYPER_THREADING": True,  # or else it may take fewer threads
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": str(settings["activation_group"]),
        "KV_CACHE_PRECISION": settings["cache"],
    }
    # What the library prints must not mix with the replies.
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)
        if arguments.job == "logits":
            length, first = arguments.sizes
            dump_logits(arguments.folder, properties, length, first, out)
            return
        pipeline = load_pipeline(arguments.folder, settings["pipeline"] == "paged", properties)
        for line in sys.stdin:
            out.write(json.dumps(generate(pipeline, **json.loads(line))).encode() + b"\n")
            out.flush()


if __name__ == "__main__":
    main()
