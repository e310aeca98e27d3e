"""The tokenizer against the `tokenizers` library."""

import json
import random
from collections import Counter

import pytest
from text_support import CODE, PROSE, Probe, ProbeError, random_text, real_checkpoint
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

TAIL = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    + TAIL
)
QWEN = LLAMA3.replace("{1,3}", "")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
NEMO = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + TAIL
)
CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
GPT_OSS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTION}"
    rf"|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + TAIL
)
KIMI = r"[\p{Han}]+|" + GPT_OSS.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace("/]", "]")
DEEPSEEK_V3 = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*" + TAIL,
]
DEEPSEEK_V2 = [
    "[\r\n]",
    r"\s?\p{L}+",
    r"\s?[!-/:-~！-／：-～‘-‟　-。]+",
    r"\s+$",
    "[一-龥ࠀ-一가-퟿]+",
]

ADDED = [
    AddedToken("<|end|>", special=True, normalized=False),
    AddedToken("<|end|>>", special=True, normalized=False),
    AddedToken("<left>", special=True, normalized=False, lstrip=True),
    AddedToken("<right>", special=True, normalized=False, rstrip=True),
    AddedToken("<｜User｜>", normalized=True),
    AddedToken("barleycorn", normalized=False, single_word=True),
    AddedToken("two words", normalized=True, lstrip=True, rstrip=True),
]


def trained(model, normalizer, pre_tokenizer, alphabet=()):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    rng = random.Random(1)
    corpus = [PROSE, CODE] * 3 + [random_text(rng) for _ in range(150)]
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=list(alphabet),
        limit_alphabet=300,
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus, trainer)
    return tokenizer


def byte_level(*steps, normalizer=None, prefix_space=False, **options):
    splits = [pre.Split(Regex(s), "isolated") if isinstance(s, str) else s for s in steps]
    own_regex = not any(isinstance(step, str) for step in steps)
    splits.append(pre.ByteLevel(add_prefix_space=prefix_space, use_regex=own_regex))
    alphabet = pre.ByteLevel.alphabet()
    tokenizer = trained(models.BPE(**options), normalizer, pre.Sequence(splits), alphabet)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def llama3():
    spec = json.loads(byte_level(LLAMA3, ignore_merges=True).to_str())
    # Leaves words that only ignore_merges can reach.
    del spec["model"]["merges"][-200:]
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    bos = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), bos])
    return tokenizer


def sentencepiece(normalizer=None, pre_tokenizer=None, strip=1, byte_fallback=True, fuse_unk=True):
    model = models.BPE(unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=byte_fallback)
    spec = json.loads(trained(model, normalizer, pre_tokenizer).to_str())
    vocab = spec["model"]["vocab"]
    for byte in range(256):
        vocab[f"<0x{byte:02X}>"] = len(vocab)
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=strip)])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return tokenizer


def metaspace(scheme, split, **options):
    return sentencepiece(pre_tokenizer=pre.Metaspace(prepend_scheme=scheme, split=split), **options)


STYLES = {
    "gpt2": byte_level,
    "gpt2-prefix-space": lambda: byte_level(prefix_space=True),
    "smollm2": lambda: byte_level(pre.Digits(individual_digits=True)),
    "falcon": lambda: byte_level(pre.Punctuation("contiguous"), pre.Digits()),
    "llama3": llama3,
    "qwen": lambda: byte_level(QWEN, normalizer=norm.NFC()),
    "nemo": lambda: byte_level(NEMO),
    "gpt-oss": lambda: byte_level(GPT_OSS, ignore_merges=True),
    "kimi": lambda: byte_level(KIMI),
    "deepseek-v2": lambda: byte_level(*DEEPSEEK_V2, pre.Digits(individual_digits=True)),
    "deepseek-v3": lambda: byte_level(*DEEPSEEK_V3, normalizer=norm.Sequence([])),
    "scripts": lambda: byte_level(r"\p{Han}+|\p{Latin}+", r"\d*"),
    "llama2": lambda: sentencepiece(norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])),
    "gemma": lambda: sentencepiece(
        norm.Replace(" ", "▁"), pre.Split(" ", "merged_with_previous"), strip=0
    ),
    "unk-fused": lambda: metaspace("always", True, byte_fallback=False),
    "unk-apart": lambda: metaspace("always", True, byte_fallback=False, fuse_unk=False),
    **{
        f"metaspace-{scheme}-{split}": lambda scheme=scheme, split=split: metaspace(scheme, split)
        for scheme in ["always", "first", "never"]
        for split in [True, False]
    },
    **{
        form.__name__: lambda form=form: byte_level(normalizer=form())
        for form in [norm.NFD, norm.NFKC, norm.NFKD]
    },
    **{
        f"split-{how}-{invert}": lambda how=how, invert=invert: byte_level(
            pre.Split(Regex(r"[\se]"), how, invert)
        )
        for how in ["removed", "merged_with_previous", "merged_with_next", "contiguous"]
        for invert in [True, False]
    },
}


@pytest.fixture
def probe():
    with Probe() as running:
        yield running


def load(probe, tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    assert probe("load", folder=folder) == tokenizer.get_vocab_size()


def compare(probe, reference, count):
    added = reference.get_added_tokens_decoder()
    phrases = sorted(token.content for token in added.values())
    # The library decodes these as normalized, where Tandem keeps their own spelling.
    respelled = {key for key, token in added.items() if token.normalized}
    rng = random.Random(2)
    for _ in range(count):
        text, add_special, skip = random_text(rng, phrases), rng.random() < 0.5, rng.random() < 0.5
        ids = reference.encode(text, add_special_tokens=add_special).ids
        assert probe("encode", text=text, add_special=add_special) == ids, ascii(text)
        ids = [key for key in ids if key not in respelled]
        expected = reference.decode(ids, skip_special_tokens=skip)
        assert probe("decode", ids=ids, skip_special=skip) == expected, ascii(text)


@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_real_tokenizer(probe, model):
    folder = real_checkpoint(model)
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    size = probe("load", folder=folder)
    assert size == reference.get_vocab_size()
    compare(probe, reference, 3000)

    # Random ids break characters, and some lie beyond the vocabulary.
    rng = random.Random(3)
    for _ in range(1000):
        ids = [rng.randrange(rng.choice([300, 300, size, size * 2])) for _ in range(12)]
        assert probe("decode", ids=ids, skip_special=True) == reference.decode(ids), ids


@pytest.mark.parametrize("style", STYLES)
def test_published_style(probe, tmp_path, style):
    reference = STYLES[style]()
    reference.add_tokens(ADDED)
    load(probe, reference, tmp_path)
    compare(probe, reference, 250)


@pytest.mark.parametrize("style", ["gpt2", "smollm2", "llama3", "deepseek-v3"])
def test_offsets(probe, tmp_path, style):
    reference = STYLES[style]()
    reference.add_tokens(ADDED[:2])
    load(probe, reference, tmp_path)
    reference.post_processor = (
        processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
        if style == "llama3"
        else None  # it would trim spaces from the offsets
    )
    rng = random.Random(4)
    for _ in range(200):
        text = random_text(rng, ["<|end|>"])
        offsets = reference.encode(text).offsets
        in_bytes = [[len(text[:at].encode()) for at in pair] for pair in offsets]
        assert probe("locate", text=text) == in_bytes, ascii(text)


@pytest.mark.parametrize("style", ["qwen", "llama2", "metaspace-first-False"])
def test_offsets_cover_text_that_is_normalized(probe, tmp_path, style):
    load(probe, STYLES[style](), tmp_path)
    rng = random.Random(5)
    for _ in range(200):
        text = random_text(rng)
        spans = probe("locate", text=text)
        assert spans == sorted(spans), ascii(text)
        covered = {at for begin, end in spans for at in range(begin, end)}
        assert covered == set(range(len(text.encode()))), ascii(text)


def test_merges_as_strings_and_the_metaspace_decoder(probe, tmp_path):
    reference = metaspace("always", True, byte_fallback=False)
    reference.decoder = decoders.Metaspace()
    spec = json.loads(reference.to_str())
    spec["model"]["merges"] = [" ".join(pair) for pair in spec["model"]["merges"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    probe("load", folder=tmp_path)
    compare(probe, reference, 200)


@pytest.mark.parametrize("name", ["LlamaTokenizerFast", "PreTrainedTokenizerFast"])
@pytest.mark.parametrize("style", ["gpt2", "llama3"])
@pytest.mark.parametrize("add", [True, False])
def test_add_bos_token_counts_as_in_transformers(probe, tmp_path, name, style, add):
    config = {"tokenizer_class": name, "bos_token": "<s>", "eos_token": "</s>"}
    config |= {"add_bos_token": add, "add_eos_token": add}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    load(probe, STYLES[style](), tmp_path)
    expected = AutoTokenizer.from_pretrained(tmp_path).encode("barley")
    assert probe("encode", text="barley", add_special=True) == expected


# A quadratic step would take hours on these.
@pytest.mark.parametrize(
    ("style", "units"),
    [
        ("qwen", ["a", " ", "\n ", "7", "<|end|", "\u0301\u0323"]),
        ("nemo", ["A", "中"]),
        ("kimi", ["A", "a"]),
        ("deepseek-v2", [" "]),
        ("llama2", ["a", " "]),
    ],
)
def test_long_runs(probe, tmp_path, style, units):
    reference = STYLES[style]()
    reference.add_tokens(ADDED)
    load(probe, reference, tmp_path)
    for unit in units:
        short = "x" + unit * 1000 + "x"
        assert probe("encode", text=short, add_special=True) == reference.encode(short).ids
        long = "x" + unit * (1_000_000 // len(unit.encode())) + "x"
        # NFC reorders the marks.
        intact = Counter(probe("round_trip", text=long)) == Counter(long)
        assert intact, ascii(unit)


@pytest.mark.parametrize(
    ("stage", "value", "name"),
    [
        ("model", models.WordPiece({"a": 0}), "WordPiece"),
        ("model", models.Unigram([("a", 0.0)], 0), "Unigram"),
        ("model", models.BPE({"a": 0}, [], end_of_word_suffix="</w>"), "end_of_word_suffix"),
        ("model", models.BPE({"a": 0}, [], dropout=0.5), "dropout"),
        ("normalizer", norm.Lowercase(), "Lowercase"),
        ("pre_tokenizer", pre.UnicodeScripts(), "UnicodeScripts"),
        ("pre_tokenizer", pre.Split(Regex(r"\h+"), "isolated"), r"\\h"),
        ("pre_tokenizer", pre.Split(Regex("[a-z&&b]"), "isolated"), "&"),
        ("post_processor", processors.BertProcessing(("a", 0), ("a", 0)), "BertProcessing"),
        ("decoder", decoders.CTC(), "CTC"),
    ],
)
def test_unsupported_is_refused_by_name(probe, tmp_path, stage, value, name):
    tokenizer = Tokenizer(models.BPE({"a": 0}, []))
    tokenizer.decoder = decoders.ByteLevel()
    setattr(tokenizer, stage, value)
    with pytest.raises(ProbeError, match=f"{name}.* not supported"):
        load(probe, tokenizer, tmp_path)
