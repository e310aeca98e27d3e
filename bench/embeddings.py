"""Times Tandem's embeddings over HTTP against sentence-transformers and ONNX Runtime's int8.

Each side goes from texts to vectors, with its tokenizer. The peers run in this process, get the
texts sorted by length, and take the batch size and graph that are fastest for them.
"""

import argparse
import base64
import json
import os
import random
import re
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from sentence_transformers import SentenceTransformer
from serving import BUILD, launch
from table import header, ratio_row, take_turns

BATCH_SIZES = [1, 2, 4, 8, 16, 32, 64]
TUNING_TEXTS = 128
Embed = Callable[[list[str]], Any]


def mixed_texts(count: int) -> list[str]:
    """English of 4 to 200 words, as many of them near 10 as near 100: queries and passages."""
    words = re.findall(r"\S+", (Path(__file__).parents[1] / "LICENSE").read_text())
    draw = random.Random(1)
    lengths = [round(4 * 50 ** draw.random()) for _ in range(count)]
    starts = [draw.randrange(len(words) - length) for length in lengths]
    return [" ".join(words[at : at + n]) for at, n in zip(starts, lengths, strict=True)]


def embed_over_http(url: str, texts: list[str]) -> Any:
    body = json.dumps({"input": texts, "encoding_format": "base64", "truncate": True}).encode()
    headers = {"Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(f"{url}/v1/embeddings", body, headers)) as r:
        data = json.load(r)["data"]
    return np.array([np.frombuffer(base64.b64decode(each["embedding"]), "<f4") for each in data])


def quantized_graphs(repository: str, work: Path, config: Any) -> dict[str, Path]:
    """As it was exported, and with attention, GELU and LayerNorm fused before it is quantized."""
    work.mkdir(parents=True, exist_ok=True)
    graphs = {form: work / f"{form}.onnx" for form in ("plain", "fused")}
    if not all(path.exists() for path in graphs.values()):
        source = hf_hub_download(repository, "onnx/model.onnx")
        fused = optimize_model(source, "bert", config.num_attention_heads, config.hidden_size)
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        for form, model in [("plain", onnx.load(source)), ("fused", fused.model)]:
            quantize_dynamic(model, graphs[form], per_channel=True, extra_options=options)
    return graphs


def open_session(graph: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads spin within a run, but not on into another side's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options)


def embed_with_onnx(session: Any, model: Any, texts: list[str], batch_size: int) -> Any:
    """With mean pooling."""
    ids = model.tokenizer(texts, truncation=True, max_length=model.max_seq_length)["input_ids"]
    order = sorted(range(len(texts)), key=lambda index: len(ids[index]))
    names = [each.name for each in session.get_inputs()]
    vectors = {}
    for first in range(0, len(texts), batch_size):
        batch = order[first : first + batch_size]
        tokens = np.zeros((len(batch), len(ids[batch[-1]])), np.int64)
        mask, types = tokens.copy(), tokens.copy()
        for row, index in enumerate(batch):
            tokens[row, : len(ids[index])] = ids[index]
            mask[row, : len(ids[index])] = 1
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": types}
        states = session.run(None, {name: inputs[name] for name in names})[0]
        for row, index in enumerate(batch):
            vectors[index] = states[row, : len(ids[index])].mean(axis=0)
    return np.array([vectors[index] for index in range(len(texts))])


def texts_a_second(embed: Embed, texts: list[str], _round: int = 0) -> float:
    time.sleep(0.3)  # until the last side's threads have stopped spinning
    start = time.perf_counter()
    embed(texts)
    return len(texts) / (time.perf_counter() - start)


def fastest(settings: dict[str, Embed], texts: list[str]) -> tuple[str, Embed]:
    """A short trial of all, and then the three best on every text."""
    trials = {name: texts_a_second(each, texts[:TUNING_TEXTS]) for name, each in settings.items()}
    finalists = sorted(trials, key=lambda name: -trials[name])[:3]
    best = max(finalists, key=lambda name: texts_a_second(settings[name], texts))
    return best, settings[best]


def least_cosine(found: Any, expected: Any) -> float:
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    return float(((found * expected).sum(axis=1) / lengths).min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--onnx", default="Xenova/all-MiniLM-L6-v2", help="has onnx/model.onnx")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--texts", type=int, default=512, help="at most 2048")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=BATCH_SIZES)
    parser.add_argument("flags", nargs="*", help="for tandem serve, behind --")
    arguments = parser.parse_args()
    texts, threads, sizes = mixed_texts(arguments.texts), arguments.threads, arguments.batch_sizes

    torch.set_num_threads(threads)
    model = SentenceTransformer(arguments.model, device="cpu")
    work = arguments.work / "onnx" / arguments.onnx
    graphs = quantized_graphs(arguments.onnx, work, model[0].auto_model.config)
    sessions = {form: open_session(graph, threads) for form, graph in graphs.items()}
    expected = model.encode(texts)
    in_torch: dict[str, Embed] = {
        f"sentence-transformers, batches of {size}": partial(model.encode, batch_size=size)
        for size in sizes
    }
    in_onnx: dict[str, Embed] = {
        f"ONNX Runtime int8, {form} graph, batches of {size}": partial(
            embed_with_onnx, session, model, batch_size=size
        )
        for form, session in sessions.items()
        for size in sizes
    }
    peers = dict(fastest(settings, texts) for settings in (in_torch, in_onnx))

    flags = ["--threads", str(threads), *arguments.flags]
    with launch([BUILD / "tandem", "serve", arguments.model, *flags]) as server:
        server.wait_until_healthy()
        sides: dict[str, Embed] = {"Tandem": partial(embed_over_http, server.url), **peers}
        for name, embed in sides.items():
            print(f"{name}: least cosine {least_cosine(embed(texts), expected):.5f}")
        turns = [partial(texts_a_second, embed, texts) for embed in sides.values()]
        ours, *theirs = take_turns(arguments.rounds, turns)
    tokens = sum(map(len, model.tokenizer(texts, truncation=True)["input_ids"]))
    print(f"\n{len(texts)} texts of {tokens} tokens in all, {threads} thread(s)\n")
    header("Texts a second", "Tandem", "Peer", "Ratio")
    for name, rates in zip(peers, theirs, strict=True):
        ratio_row(name, ours, rates)


if __name__ == "__main__":
    main()
