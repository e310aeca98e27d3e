"""Two small vocabularies, and the tokens that llama-tokenize or tokenizers gives with them."""

import io
import json
import subprocess
import tempfile
from pathlib import Path

import gguf
import sentencepiece
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from goldens.files import Json, write_json
from goldens.gguf_files import GGUF, finish

PRE_TOKENIZERS = """llama-bpe llama3 falcon3 dbrx smaug-bpe chatglm-bpe qwen2 deepseek-r1-qwen
stablelm2 qwen35 smollm starcoder refact command-r gpt-2 mpt olmo tekken gpt-4o seed-coder
deepseek-v3 deepseek-llm deepseek-coder falcon default poro-chat viking"""
MARKS = "हिन्दी 7\u0301HTTP"
TEXT = (
    "It's the miller's barley, and THEY'LL say we'd've sold 1,250 or 1234567 sacks.\n\n"
    f"  Größe naïve Ελληνικά русский {MARKS} 中文分词，测试。カタカナ 한국어 🦉 "
    "camelCaseHTTPServer x²\r\n"
    "for (i = 0; i < 0x7F; ++i) { a[i] += `b`->c; }\n/path\t\t$HOME/.cache      aaaaa     \n "
    "<think> the end<|im_end|>the  start  "
)
ADDED = {"<|im_end|>": gguf.TokenType.CONTROL, "<think>": gguf.TokenType.USER_DEFINED}


def cased_words(but: str, after_marks: str) -> str:
    lead, suffix = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}" + but + "]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}" + but + "]"
    words = f"{lead}{upper}*{lower}+{suffix}|{lead}{upper}+{lower}*{suffix}"
    return words + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+" + after_marks + r"|\s*[\r\n]+|\s+(?!\S)|\s+"


# The models' own, which llama.cpp quotes and only approximates.
OWN_PATTERNS = {
    "gpt-4o": cased_words("", r"[\r\n/]*"),
    "kimi-k2": r"[\p{Han}]+|" + cased_words(r"&&[^\p{Han}]", r"[\r\n]*"),
}


def train_byte_level() -> Json:
    """On whole lines, so that its merges cross any boundary that a pre-tokenizer fails to cut."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=640, initial_alphabet=alphabet, max_token_length=6, show_progress=False
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), "Ġbarley"]  # no merge gives that
    return {
        "model": "gpt2",
        "tokens": tokens + list(ADDED),
        "token_type": [1] * len(tokens) + [int(kind) for kind in ADDED.values()],
        "merges": [" ".join(pair) for pair in model["merges"]],
        "bos_token_id": len(tokens),
    }


def train_sentence_piece() -> Json:
    stored = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TEXT.split("Ελληνικά")[0], "the end of the start, in a path"]),
        model_writer=stored,
        model_type="bpe",
        vocab_size=360,
        byte_fallback=True,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=stored.getvalue())
    ids = range(model.vocab_size())
    kinds = [2, 3, 3] + [6 if model.is_byte(i) else 1 for i in ids[3:]]
    # Llama's runs of spaces all have one score, so the leftmost pair wins.
    tied = ["▁▁", "▁▁▁", "▁▁▁▁", "aaa", "aa"]
    return {
        "model": "llama",
        "tokens": [model.id_to_piece(i) for i in ids] + tied + list(ADDED),
        "token_type": kinds + [1] * len(tied) + [int(kind) for kind in ADDED.values()],
        "scores": [model.get_score(i) for i in ids] + [-1e9] * (len(tied) + len(ADDED)),
    }


def make_case(shared: Json, own: Json) -> Json:
    """In two patterns, build 9222 parts combining marks from their letters, as no model does."""
    left_out = MARKS if own.get("pre") in ("tekken", "gpt-4o") else ""
    ids = tokenize(shared | own, TEXT.replace(left_out, ""))
    return {"keys": own, "left_out": left_out, "ids": ids}


def make_own_case(shared: Json, name: str) -> Json:
    ids = {token: index for index, token in enumerate(shared["tokens"])}
    tokenizer = Tokenizer(models.BPE(ids, [tuple(pair.split(" ")) for pair in shared["merges"]]))
    tokenizer.add_tokens(list(ADDED))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(OWN_PATTERNS[name]), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return {"keys": {"pre": name}, "left_out": "", "ids": tokenizer.encode(TEXT).ids}


def tokenize(keys: Json, text: str) -> list[int]:
    writer = gguf.GGUFWriter(None, "llama")
    for name in ["context_length", "embedding_length", "block_count", "feed_forward_length"]:
        writer.add_uint32(f"llama.{name}", 32)
    for name, value in keys.items():
        kind = gguf.GGUFValueType.get_type(value)
        kind = gguf.GGUFValueType.UINT32 if kind == gguf.GGUFValueType.INT32 else kind
        writer.add_key_value(f"tokenizer.ggml.{name}", value, kind)
    with tempfile.TemporaryDirectory() as folder:
        finish(writer, Path(folder, "vocabulary.gguf"))
        command = ["llama-tokenize", "-m", f"{folder}/vocabulary.gguf", "--stdin", "--ids"]
        output = subprocess.check_output(
            [*command, "--no-escape", "--log-disable"], input=text.encode()
        )
    return list(json.loads(output))


def write_vocabularies() -> None:
    changes: list[tuple[Json, list[Json]]] = [
        (train_byte_level(), [{"pre": name} for name in PRE_TOKENIZERS.split()]),
        (train_sentence_piece(), [{}, {"add_space_prefix": False, "add_eos_token": True}]),
    ]
    vocabularies: list[Json] = [
        {"keys": keys, "cases": [make_case(keys, more) for more in cases]}
        for keys, cases in changes
    ]
    byte_level = vocabularies[0]
    byte_level["cases"] += [make_own_case(byte_level["keys"], name) for name in OWN_PATTERNS]
    write_json(GGUF / "tokenizers.json", {"text": TEXT, "vocabularies": vocabularies})
