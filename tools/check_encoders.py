"""Compares published embedders and rerankers with sentence-transformers. It downloads 800 MB."""

import argparse
import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
from encoder_texts import QUERIES, TEXTS
from local_server import TANDEM, serve
from sentence_transformers import CrossEncoder, SentenceTransformer

EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
RERANKERS = ["cross-encoder/ms-marco-MiniLM-L6-v2"]
LARGEST_ERROR = 1e-4  # at f32
LEAST_COSINE = 0.999  # at the default precision
PRECISIONS = [["--precision", "f32"], []]


def ask(url: str, body: dict[str, Any]) -> Any:
    data = json.dumps(body | {"truncate": True}).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def embed(url: str, texts: list[str]) -> list[list[float]]:
    return [each["embedding"] for each in ask(f"{url}/v1/embeddings", {"input": texts})["data"]]


def score(url: str, texts: list[str]) -> list[list[float]]:
    rows = []
    for query in QUERIES:
        results = ask(f"{url}/v1/rerank", {"query": query, "documents": texts})["results"]
        by_index = {each["index"]: each["relevance_score"] for each in results}
        rows.append([by_index[index] for index in range(len(texts))])
    return rows


def check(program: Path, model: str, reranks: bool, texts: list[str]) -> bool:
    """A query's scores count as one vector."""
    if reranks:
        judge = CrossEncoder(model, device="cpu")
        expected = np.array([judge.predict([(query, t) for t in texts]) for query in QUERIES])
    else:
        expected = SentenceTransformer(model, device="cpu").encode(texts)
    found = []
    for flags in PRECISIONS:
        with serve(program, model, *flags) as url:
            found.append(np.array((score if reranks else embed)(url, texts)))
    exact, usual = found
    error = np.abs(exact - expected).max()
    lengths = np.linalg.norm(usual, axis=1) * np.linalg.norm(expected, axis=1)
    cosines = (usual * expected).sum(axis=1) / lengths
    strays = (~(cosines >= LEAST_COSINE)).sum()
    print(
        f"{model}: largest error {error:.1e} at f32; at the default precision, "
        f"{np.abs(usual - expected).max():.1e} and cosine {cosines.mean():.5f} on average, "
        f"{cosines.min():.5f} at least, and under {LEAST_COSINE} for {strays} of {len(cosines)}",
        flush=True,
    )
    return bool(error <= LARGEST_ERROR and strays == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=TANDEM)
    parser.add_argument("--embedders", nargs="*", default=EMBEDDERS)
    parser.add_argument("--rerankers", nargs="*", default=RERANKERS)
    arguments = parser.parse_args()
    licence = (Path(__file__).parents[1] / "LICENSE").read_text()
    texts = TEXTS + [" ".join(each.split()) for each in licence.split("\n\n")[:20]]
    words = licence.split()
    texts += [" ".join(words[15 * i : 15 * i + 1 + i % 8]) for i in range(100)]
    passed = [check(arguments.program, model, False, texts) for model in arguments.embedders]
    passed += [check(arguments.program, model, True, texts) for model in arguments.rerankers]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
