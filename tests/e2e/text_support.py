"""What the tokenizer and template tests share: the probe program and random text."""

import json
import os
import random
import subprocess
import unicodedata
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

REPO = Path(__file__).resolve().parents[2]
PUBLISHED = Path(os.environ.get("TANDEM_TEMPLATES", REPO.parent / "shared/chat-templates"))


class ProbeError(Exception):
    """A tandem::Error."""


class Probe:
    """A running tests/text/text_probe, or another program that talks like it."""

    def __init__(self, program="text/text_probe"):
        self.program = program

    def __enter__(self):
        build = Path(os.environ.get("TANDEM_BUILD", REPO / "build"))
        self.process = subprocess.Popen(
            [build / "tests" / self.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def __call__(self, op, **request):
        self.process.stdin.write(json.dumps({"op": op, **request}, default=str).encode() + b"\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, f"{self.program} died with status {self.process.wait()}"
        reply = json.loads(line)
        if "error" in reply:
            raise ProbeError(reply["error"])
        return reply["result"]


def published_templates():
    """Their names, as a test's parameters."""
    absent = pytest.param(None, marks=pytest.mark.skip(reason=f"no chat templates in {PUBLISHED}"))
    return sorted(path.stem for path in PUBLISHED.glob("*.jinja")) or [absent]


def byte_tokenizer(special_tokens):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special_tokens)
    return tokenizer


def real_checkpoint(model="HuggingFaceTB/SmolLM2-135M-Instruct"):
    """Without its weights."""
    return Path(snapshot_download(model, allow_patterns=["*.json", "*.jinja"]))


PROSE = (
    "It's the miller's own barley, and THEY'LL say we'd've sold 1,250 sacks by 2031. "
    "Größe café naïve İstanbul ſ'ſ Ελληνικά ΟΔΟΣ русский текст עברית العربية ١٢٣ हिन्दी ไทย "
    "中文分词，测试。 日本語のカタカナ 한국어 "
    "camelCaseHTTPServer snake_case x²½ Ⅻ 🦉 👩‍👩‍👧 𠮷 ▁marked"
)
CODE = """def mean(rows: list[float]) -> float:
\treturn sum(rows) / len(rows)  # 0.5e-10
for (int i = 0; i < 0x7F; ++i) { a[i] += b->c[i] << 2; }\r
    <div class="x">&amp;</div> $HOME/.cache `ls | wc` ~^ https://example.com/?q=1234567
"""
SPACES = " \t\n\r\x0b\x0c\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff"
COMPOSING = "ea\u0301\u0323\u0308\u0338\u1100\u1161\u11a8\u11a7가か\u3099\u212a\u212bﬁ＜>"
# The libraries on the two sides know different versions of Unicode: draw from what all share.
OLD_CHARACTERS = [
    chr(code)
    for code in [*range(0x3400), *range(0xAC00, 0xAD00), *range(0xF900, 0x20100)]
    if unicodedata.ucd_3_2_0.category(chr(code)) != "Cn"
]


def random_text(rng: random.Random, phrases=()):
    """A mix of prose, code, white space, digits, any Unicode, and whole or broken `phrases`."""

    def excerpt(text):
        start = rng.randrange(len(text))
        return text[start : start + rng.randint(1, 30)]

    def drawn(characters):
        return "".join(rng.choices(characters, k=rng.randint(1, 6)))

    makers = [
        lambda: excerpt(PROSE),
        lambda: excerpt(CODE),
        lambda: drawn(SPACES),
        lambda: drawn("  \n"),
        lambda: drawn("0123456789"),
        lambda: drawn(COMPOSING),
        lambda: drawn(OLD_CHARACTERS),
    ]
    if phrases:
        makers += [lambda: rng.choice(phrases)] * 2 + [lambda: excerpt(rng.choice(phrases))]
    return "".join(rng.choice(makers)() for _ in range(rng.randint(0, 10)))
