"""tekken.json and tiktoken.model, against tiktoken and what mistral-common has encoded."""

import base64
import json
import random
import re

import pytest
import tiktoken
from test_histories import KINDS, TOOLS, History
from test_tokenizer import KIMI, NEMO, byte_level
from text_support import REPO, Probe, ProbeError, random_text
from transformers.convert_slow_tokenizer import bytes_to_unicode

RECORDED = json.loads((REPO / "tests/fixtures/text/tekken_chats.json").read_text())
BYTES = [bytes([byte]) for byte in range(256)]
KIMI_CONFIG = {"tokenizer_class": "TikTokenTokenizer", "bos_token": "[BOS]", "eos_token": "[EOS]"}


@pytest.fixture
def probe():
    with Probe() as running:
        yield running


@pytest.fixture(scope="module")
def tokens():
    """By rank. Some have no parts in the list, and many can be put together in several ways."""
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    vocab = byte_level(r"\S+\s*").get_vocab()
    words = [bytes(map(byte_of.get, word)) for word in sorted(vocab, key=vocab.get)[3:]]
    longer = [word for word in words if len(word) > 1]
    return BYTES + [word for index, word in enumerate(longer) if index % 7]


def write_tekken(folder, file, tokens):
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
        for rank, token in enumerate(tokens)
    ]
    (folder / "tekken.json").write_text(json.dumps(file | {"vocab": vocab}))


def write_tiktoken(folder, config, tokens):
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens)]
    (folder / "tiktoken.model").write_text("".join(lines))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def compare(probe, pattern, ranks, specials, start=()):
    reference = tiktoken.Encoding(
        "", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials
    )
    rng = random.Random(6)
    for _ in range(600):
        text = random_text(rng, [*list(specials)[:12], "中A文b々〇's", "THEY'LL"])
        ids = reference.encode(text, allowed_special="all")
        assert probe("encode", text=text, add_special=True) == [*start, *ids], ascii(text)
        assert probe("decode", ids=ids, skip_special=False) == text


def test_tekken(probe, tmp_path, tokens):
    specials = RECORDED["v7"]["specials"]
    size = len(tokens) - 20  # the file lists more than the model has
    config = RECORDED["v7"]["file"]["config"] | {"pattern": NEMO, "default_vocab_size": size}
    write_tekken(tmp_path, {"config": config}, tokens)
    assert probe("load", folder=tmp_path) == size
    ranks = dict(zip(tokens, range(len(specials), size), strict=False))
    compare(probe, NEMO, ranks, {name: key for key, name in enumerate(specials)}, start=[1])


def test_tiktoken(probe, tmp_path, tokens):
    first = len(tokens)
    named = {first: "[BOS]", first + 1: "[EOS]", first + 3: "<|tool_call_begin|>"}
    added = {
        key: {"content": name, "special": name[0] == "[", "normalized": False}
        for key, name in named.items()
    }
    write_tiktoken(tmp_path, KIMI_CONFIG | {"added_tokens_decoder": added}, tokens)
    assert probe("load", folder=tmp_path) == first + 256
    specials = {named.get(i, f"<|reserved_token_{i}|>"): i for i in range(first, first + 256)}
    compare(probe, KIMI, {token: rank for rank, token in enumerate(tokens)}, specials)


def test_broken_files_are_refused(probe, tmp_path):
    def refusal():
        with pytest.raises(ProbeError) as caught:
            probe("load", folder=tmp_path)
        return str(caught.value)

    write_tiktoken(tmp_path, {}, BYTES)
    assert "split pattern" in refusal()
    write_tiktoken(tmp_path, KIMI_CONFIG, BYTES[:-1])
    assert "no token for the byte 255" in refusal()
    (tmp_path / "tiktoken.model").write_text("AA== 0\nAQ== 2\n")
    assert "rank 1 is not" in refusal()
    write_tekken(tmp_path, RECORDED["v7"]["file"], BYTES[:-1])
    assert "do not make 286" in refusal()
    (tmp_path / "tekken.json").write_text('{"vocab": [{"rank": 1, "token_bytes": "AA=="}]}')
    assert "order of their ranks" in refusal()
    (tmp_path / "tekken.json").write_text("{}")
    assert "tekken.json is malformed" in refusal()


@pytest.mark.parametrize("version", RECORDED)
def test_without_a_template_tekken_chats_as_mistral_common_does(tmp_path, version):
    recorded = RECORDED[version]
    specials = recorded["specials"]
    write_tekken(tmp_path, recorded["file"], BYTES)

    def encode(text):
        pieces = re.split(f"({'|'.join(map(re.escape, specials))})", text)
        return [
            key
            for piece in pieces
            for key in (
                [specials.index(piece)]
                if piece in specials
                else [byte + len(specials) for byte in piece.encode()]
            )
        ]

    with Probe("api/reply_probe") as probe:
        probe("load", folder=tmp_path)
        for chat in recorded["chats"]:
            assert probe("reply", body=chat["body"], text="")["prompt"] == encode(chat["prompt"])

        chat = recorded["chats"][1]
        written = chat["prompt"].partition("[/INST]")[2]
        reply = probe("reply", body=chat["body"], text=written)
        assert reply["text"] == "One moment." and reply["ended"]
        assert [name for name, _ in reply["calls"]] == ["weigh", "rest"]


@pytest.mark.parametrize("version", RECORDED)
def test_no_history_loses_text_under_tekken(tmp_path, version):
    write_tekken(tmp_path, RECORDED[version]["file"], BYTES)
    first = len(RECORDED[version]["specials"])
    rng = random.Random(7)
    with Probe("api/reply_probe") as probe:
        probe("load", folder=tmp_path)
        for _ in range(100):
            history = History(rng)
            for kind in rng.choices(KINDS, k=rng.randint(1, 6)):
                history.add(kind)
            ids = probe("reply", body={"messages": history.messages, "tools": TOOLS}, text="")[
                "prompt"
            ]
            prompt = bytes(key - first for key in ids if key >= first).decode()
            history.check(prompt)
            assert "Notes." in prompt


def test_an_unknown_version_of_tekken_asks_for_a_template(probe, tmp_path):
    file = RECORDED["v13"]["file"]
    write_tekken(tmp_path, file | {"config": file["config"] | {"version": "v99"}}, BYTES)
    probe("load", folder=tmp_path)
    with pytest.raises(ProbeError, match="no chat template.*--chat-template"):
        probe("chat", messages=[{"role": "user", "content": "Hi"}])
