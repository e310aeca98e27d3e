"""KL divergence from f32, on the very tokens and reference that llama.cpp is scored on."""

import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

# llama-perplexity stores logprobs down to about here, and sums over those alone.
LOWEST_LOGPROB = -16


def reference_text() -> str:
    """Prose and code from Python's language reference, which comes with Python."""
    paragraphs = (part for name in sorted(topics) for part in topics[name].split("\n\n"))
    return "\n\n".join(dict.fromkeys(paragraphs))


def divergence(dump_logits: list[str | Path], base: Path) -> float:
    """`dump_logits` is a command that acts as dump_logits.cc does, less its last two arguments.

    `base` is llama-perplexity's file: sizes, tokens, then the second half of each chunk.
    """
    length, vocab, chunks = (int(size) for size in np.fromfile(base, np.int32, 3, offset=8))
    tokens = np.fromfile(base, np.int32, chunks * length, offset=20)
    first = length // 2
    row = np.dtype([("scale", "f4"), ("lowest", "f4"), ("levels", "u2", vocab + vocab % 2)])
    rows = np.memmap(base, row, "r", 20 + tokens.nbytes).reshape(chunks, length - 1 - first)

    total = 0.0
    command = [*dump_logits, str(length), str(first)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        process.stdin.write(tokens.tobytes())
        process.stdin.close()
        for chunk in rows:
            data = process.stdout.read((length - first) * vocab * 4)
            logits = np.frombuffer(data, np.float32).reshape(-1, vocab)[:-1].astype(np.float64)
            actual = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
            exact = chunk["levels"][:, :vocab] * chunk["scale"][:, None] + chunk["lowest"][:, None]
            total += (np.exp(exact) * (exact - actual))[exact > LOWEST_LOGPROB].sum()
    return total / rows.size
