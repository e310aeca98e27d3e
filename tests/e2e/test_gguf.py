"""GGUF files through the program: tokenizers, ways to name one, and damaged ones."""

import hashlib
import json
import resource
import shutil
import struct
import subprocess

import gguf
import numpy as np
import pytest
from gguf_files import GGUF, LLAMA, PARTS, read_gguf, write_gguf
from program import TANDEM, TINY_MODELS, refusal, serve
from text_support import CODE, PROSE, Probe
from tokenizers import AddedToken, Tokenizer, models, normalizers, trainers

GOLDENS = json.loads((GGUF / "goldens.json").read_text())
GOLDEN = GOLDENS["llama"]
TOKENIZERS = json.loads((GGUF / "tokenizers.json").read_text())
KEYS, TENSORS = read_gguf(LLAMA)


def prompt_logprobs(server, model="tgi", golden=GOLDEN):
    reply = server.client().completions.create(
        model=model, prompt=golden["tokens"], max_tokens=0, echo=True, logprobs=0
    )
    return reply.choices[0].logprobs.token_logprobs[1:]


def chat(server):
    messages = [{"role": "user", "content": "Hello there"}]
    options = {"max_tokens": 24, "seed": 1, "logprobs": True}
    return server.client().chat.completions.create(model="tgi", messages=messages, **options)


@pytest.mark.parametrize("vocabulary", TOKENIZERS["vocabularies"], ids=["BPE", "SentencePiece"])
def test_tokens_equal_the_references(vocabulary, tmp_path):
    with Probe() as probe:
        for number, case in enumerate(vocabulary["cases"]):
            text = TOKENIZERS["text"].replace(case["left_out"], "")
            keys = vocabulary["keys"] | case["keys"]
            named = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
            path = write_gguf(tmp_path / f"{number}.gguf", {"general.architecture": "x"} | named)
            probe("load", folder=path)
            assert probe("encode", text=text, add_special=True) == case["ids"], case["keys"]
            plain = text.partition("<")[0]
            assert probe("round_trip", text=plain) == plain


def test_llama_3_is_known_by_its_tokens_where_a_file_names_no_pre_tokenizer(tmp_path):
    vocabulary = TOKENIZERS["vocabularies"][0]
    case = next(case for case in vocabulary["cases"] if case["keys"] == {"pre": "llama-bpe"})
    keys = vocabulary["keys"] | {"pre": "default"}
    unused = 128009 - len(keys["tokens"])
    keys["tokens"] = keys["tokens"] + ["_"] * unused + ["<|eot_id|>"]
    keys["token_type"] = keys["token_type"] + [5] * unused + [3]
    named = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    with Probe() as probe:
        probe("load", folder=write_gguf(tmp_path / "a.gguf", {"general.architecture": "x"} | named))
        assert probe("encode", text=TOKENIZERS["text"], add_special=True) == case["ids"]


def spelled_as_sentence_piece(markers):
    """A BPE over ▁ that falls back to bytes, and its tokens and merges."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    first = ["<unk>", "<bos>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=500, special_tokens=first, show_progress=False)
    tokenizer.train_from_iterator([PROSE[:90], CODE], trainer)
    tokenizer.add_special_tokens(markers)
    ids = tokenizer.get_vocab()
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    return tokenizer, sorted(ids, key=ids.get), merges


@pytest.mark.parametrize("kind", [{"model": "gemma4"}, {"model": "llama", "pre": "gemma4"}])
def test_gemma_4s_tokens_follow_its_merges_as_llama_cpp_or_ollama_stores_them(tmp_path, kind):
    tokenizer, tokens, merges = spelled_as_sentence_piece(["<|turn>", "<|tool_call>"])
    kinds = [2, 3] + [6] * 256 + [1] * (len(tokens) - 260) + [3, 4]
    keys = kind | {"tokens": tokens, "merges": merges, "token_type": kinds, "bos_token_id": 1}
    keys |= {"scores": [-1000.0] * len(tokens), "add_bos_token": False}
    named = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    text = f" {PROSE}<|turn> \n\n{CODE}<|tool_call>"
    with Probe() as probe:
        probe("load", folder=write_gguf(tmp_path / "a.gguf", {"general.architecture": "x"} | named))
        assert probe("encode", text=text, add_special=True) == [1, *tokenizer.encode(text).ids]
        assert probe("round_trip", text=PROSE[:-7]) == PROSE[:-7]


def test_phi_3s_markers_swallow_the_white_space_behind_them(tmp_path):
    tokenizer, tokens, _ = spelled_as_sentence_piece([AddedToken("<|user|>", rstrip=True)])
    keys = {"model": "llama", "tokens": tokens, "scores": [0.0] * len(tokens)}
    keys |= {"token_type": [1] * (len(tokens) - 1) + [3], "add_space_prefix": False}
    named = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    path = write_gguf(tmp_path / "a.gguf", {"general.architecture": "phi3"} | named)
    with Probe() as probe:
        probe("load", folder=path)
        text = "<|user|>\n a"
        assert probe("encode", text=text, add_special=False) == tokenizer.encode(text).ids


@pytest.mark.parametrize(
    ("spelled", "reasons"),
    [
        (["<|end|>", "<turn|>"], ["stop", "stop"]),
        (["<|end|>", "<|return|>", "<|call|>"], ["length", "stop", "stop"]),
    ],
)
def test_harmonys_end_of_a_message_does_not_end_the_reply(tmp_path, spelled, reasons):
    tokens = list(KEYS["tokenizer.ggml.tokens"])
    tokens[: len(spelled)] = spelled
    keys = KEYS | {"tokenizer.ggml.tokens": tokens}
    with serve(write_gguf(tmp_path / "model.gguf", keys, TENSORS)) as server:
        for token, reason in enumerate(reasons):
            body = {"prompt": [5], "max_tokens": 2, "logit_bias": {token: 100}}
            reply = server.post("/v1/completions", body).json()
            assert reply["choices"][0]["finish_reason"] == reason, token


def test_what_ends_a_reply(tmp_path):
    """Qwen2's vocabulary has </s> as ordinary text."""
    tokens, kinds = list(KEYS["tokenizer.ggml.tokens"]), list(KEYS["tokenizer.ggml.token_type"])
    tokens[:2], kinds[:2] = ["</s>", "[EOS]"], [3, 1]
    changes = {"tokens": tokens, "token_type": kinds, "eos_token_ids": [2, 100]}
    keys = KEYS | {f"tokenizer.ggml.{key}": value for key, value in changes.items()}
    with serve(write_gguf(tmp_path / "model.gguf", keys, TENSORS)) as server:
        for token, reason in [(0, "stop"), (1, "length"), (100, "stop"), (101, "length")]:
            reply = server.client().completions.create(
                model="tgi", prompt=[5], max_tokens=2, logit_bias={token: 100}
            )
            assert reply.choices[0].finish_reason == reason, token


def with_heads_by_layer(keys, tensors):
    """As llama.cpp's converter writes Granite 4.0's models without Mamba layers."""
    return keys | {"granite.attention.head_count_kv": [2, 2], "granite.expert_count": 0}, tensors


def as_ollama_published(keys, tensors):
    """See llama/compat/llama-ollama-compat.cpp in Ollama."""
    keys = keys | {
        "qwen35.block_count": 2,
        "qwen35.nextn_predict_layers": None,
        "qwen35.attention.recurrent_layers": None,
        "qwen35.attention.head_count_kv": [0, 2],
    }
    renamed = {
        name.replace("ssm_dt.bias", "ssm_dt").replace("blk.2.", "mtp.layers.0."): tensor
        for name, tensor in tensors.items()
    }
    others = ["mtp.fc.weight", "v.blk.0.attn_q.weight", "mm.0.weight"]
    return keys, renamed | dict.fromkeys(others, (np.zeros((32, 64), np.float16), None))


def without_the_size_of_an_expert(keys, tensors):
    """llama.cpp then divides the other by the three that are used."""
    sizes = {"qwen3moe.expert_feed_forward_length": None, "qwen3moe.feed_forward_length": 96}
    return keys | sizes, tensors


def with_a_tensor_for_each_expert(keys, tensors):
    """As Mixtral was first converted. Their types could differ within a layer."""
    apart = {name: tensor for name, tensor in tensors.items() if "_exps." not in name}
    for name, (data, kind) in tensors.items():
        for expert, rows in enumerate(data if "_exps." in name else []):
            floats = (gguf.dequantize(rows, kind).astype(np.float32), None)
            apart[name.replace("_exps.", f".{expert}.")] = (rows, kind) if expert else floats
    return keys, apart


def renamed(entries, *pairs):
    for old, new in pairs:
        entries = {name.replace(old, new): entry for name, entry in entries.items()}
    return entries


def as_ollamas_first_gpt_oss(keys, tensors):
    """Gate and up take turns in one tensor. See model/models/gptoss in Ollama."""
    keys = renamed(keys, ("gpt-oss.", "gptoss.")) | {"general.architecture": "gptoss"}
    lacking = ["rope.scaling.type", "rope.scaling.yarn_truncate", "expert_feed_forward_length"]
    names = ("attn_output", "attn_out"), ("sinks.weight", "sinks")
    tensors = renamed(tensors, *names, ("post_attention_norm", "ffn_norm"))
    for name in [name for name in tensors if "gate_exps" in name]:
        (gate, kind), (up, _) = tensors.pop(name), tensors.pop(name.replace("gate", "up"))
        both = np.stack([gate, up], axis=2).reshape(len(gate), -1, *gate.shape[2:])
        tensors[name.replace("gate", "gate_up")] = both, kind
    return keys | {f"gptoss.{key}": None for key in lacking}, tensors


def as_ollamas_glm(keys, tensors):
    """See convert/convert_glm4moelite.go in Ollama."""
    pairs = [("length_mla", "absorbed"), ("key_length", "key_length_mla")]
    pairs += [("value_length", "value_length_mla"), ("absorbed", "length")]
    keys = renamed(keys, ("deepseek2.", "glm4moelite."), *pairs)
    return keys | {"general.architecture": "glm4moelite"}, tensors


def as_ollamas_mistral(keys, tensors):
    pairs = [("yarn_beta", "beta"), ("yarn_log_multiplier", "mscale_all_dim")]
    return renamed(keys, *pairs, ("attention.temperature_scale", "rope.scaling_beta")), tensors


def as_ollamas_gemma3(keys, tensors):
    pairs = [("rope.freq_base_swa", "rope.local.FREQ"), ("rope.freq_base", "rope.global.FREQ")]
    return renamed(keys, *pairs, ("FREQ", "freq_base")), tensors


def as_ollamas_gemma4(keys, tensors):
    tensors = renamed(tensors, ("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"))
    return keys, tensors | {"a.blk.0.attn_q.weight": (np.zeros((32, 64), np.float16), None)}


def as_first_converted_qwen3_next(keys, tensors):
    """Queries, keys, values and gates are one tensor, grouped by the two key heads."""
    (qkv, kind), (gates, _) = (tensors.pop(f"blk.0.attn_{x}.weight") for x in ("qkv", "gate"))
    parts = [*np.split(qkv, [24, 48]), gates]
    grouped = np.concatenate([part.reshape(2, -1, qkv.shape[1]) for part in parts], axis=1)
    return keys, tensors | {"blk.0.ssm_in.weight": (grouped.reshape(-1, qkv.shape[1]), kind)}


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("granite", with_heads_by_layer),
        ("qwen3_5", as_ollama_published),
        ("qwen3_moe", without_the_size_of_an_expert),
        ("mixtral", with_a_tensor_for_each_expert),
        ("gpt_oss", as_ollamas_first_gpt_oss),
        ("glm4_moe_lite", as_ollamas_glm),
        ("mistral3", as_ollamas_mistral),
        ("gemma3", as_ollamas_gemma3),
        ("gemma4_moe", as_ollamas_gemma4),
        ("qwen3_next", as_first_converted_qwen3_next),
    ],
)
def test_other_layouts_match_transformers(tmp_path, family, change):
    def errors(path, precision):
        with serve(path, "--precision", precision) as server:
            actual = prompt_logprobs(server, golden=GOLDENS[family])
        return abs(np.subtract(actual, GOLDENS[family]["logprobs"]))

    original = GGUF / f"{family}.gguf"
    changed = write_gguf(tmp_path / "model.gguf", *change(*read_gguf(original)))
    assert errors(changed, "f32").max() < 1e-3
    assert np.median(errors(changed, "stored")) < 1.25 * np.median(errors(original, "stored"))


def test_yarns_attn_factor_is_passed_over_as_in_transformers(tmp_path):
    """DeepSeek-R1-0528-Qwen3-8B has that one. 1 + 0.1 ln 4 is the default attention_factor."""
    results = []
    for number, gain in enumerate([None, 0.8782488562869419, 1.138629436111989, 1.5]):
        yarn = {"type": "yarn", "factor": 4.0, "yarn_attn_factor": gain}
        keys = KEYS | {f"llama.rope.scaling.{key}": value for key, value in yarn.items()}
        path = write_gguf(tmp_path / f"{number}.gguf", keys, without("rope_freqs.weight"))
        with serve(path, "--precision", "f32") as server:
            results.append(prompt_logprobs(server))
    assert results[1] == results[0]
    assert results[2] == pytest.approx(results[0], abs=1e-3)
    assert results[3] != pytest.approx(results[0], abs=1e-3)


def test_a_file_chats_with_its_own_template_and_defaults(tmp_path):
    path = write_gguf(tmp_path / "top.gguf", KEYS | {"general.sampling.top_k": 1}, TENSORS)
    messages = [{"role": "user", "content": "Hello there"}]
    with Probe() as probe:
        probe("load", folder=TINY_MODELS / "llama")
        expected = probe("chat", messages=messages)
        probe("load", folder=path)
        assert probe("chat", messages=messages) == expected
    with serve(tmp_path) as server:
        reply = chat(server)
        greedy = server.client().chat.completions.create(
            model="tgi", messages=messages, max_tokens=24, temperature=0
        )
        assert "warning" not in server.log
    assert reply.choices[0].message == greedy.choices[0].message
    assert reply.system_fingerprint.endswith("Q8_0")


def test_ranks_parts_a_drafter_and_an_adapter_change_no_bit():
    lora = ["--lora", f"mine={GGUF / 'llama-lora.gguf'}"]
    flags = ["--pipeline", "2", "--drafter", str(GGUF / "qwen3.gguf"), "--speculate", "3"]
    with (
        serve(LLAMA, *lora, "--speculate", "off") as plain,
        serve(PARTS[0], *lora, *flags) as ranks,
    ):
        assert chat(ranks).choices == chat(plain).choices
        assert prompt_logprobs(ranks, "mine") == prompt_logprobs(plain, "mine")
        assert prompt_logprobs(plain, "mine") != prompt_logprobs(plain)


def test_version_2_with_a_sliding_window(tmp_path):
    """Mistral has no biases. A window of 100 changes nothing before the 101st token."""
    tensors = {name: each for name, each in TENSORS.items() if not name.endswith(".bias")}
    results = []
    for window in (0, 100):
        keys = KEYS | {"llama.attention.sliding_window": window}
        path = write_gguf(tmp_path / f"{window}.gguf", keys, tensors)
        path.write_bytes(b"GGUF\2" + path.read_bytes()[5:])
        with serve(path, "--precision", "f32") as server:
            results.append(prompt_logprobs(server))
    assert results[1][:100] == pytest.approx(results[0][:100], abs=1e-4)
    assert results[1][100] != pytest.approx(results[0][100], abs=1e-4)


@pytest.mark.parametrize(
    "family", ["qwen3_5", "qwen3_next", "qwen4_exp", "glm4_moe", "glm_moe_dsa"]
)
def test_an_mtp_layer_drafts(family):
    with serve(GGUF / f"{family}.gguf", "--speculate", "2") as server:
        chat(server)
        drafted = [n for name, n in server.metrics().items() if name.endswith("_total:mtp")]
    assert any(drafted)


def test_nvfp4_takes_its_tensors_scale(tmp_path):
    """Against the same weights as the gguf package unpacks them."""
    name, kind = "blk.0.ffn_down.weight", gguf.GGMLQuantizationType.NVFP4
    blocks = np.random.default_rng(0).integers(0, 127, (32, 36), np.uint8)
    scale = np.array([1e-3], np.float32)
    packed = {name: (blocks, kind), "blk.0.ffn_down.scale": (scale, None)}
    unpacked = {name: (gguf.dequantize(blocks, kind).astype(np.float32) * scale, None)}
    results = []
    for number, (changed, precision) in enumerate(
        [(unpacked, "f32"), (packed, "f32"), (packed, "stored")]
    ):
        path = write_gguf(tmp_path / f"{number}.gguf", KEYS, TENSORS | changed)
        with serve(path, "--precision", precision) as server:
            results.append(np.array(prompt_logprobs(server)))
    assert results[1] == pytest.approx(results[0], abs=1e-3)
    assert np.median(abs(results[2] - results[0])) < 0.05


def test_a_model_of_ollamas(tmp_path):
    digest = hashlib.sha256(LLAMA.read_bytes()).hexdigest()
    store = tmp_path / ".ollama" / "models"
    manifest = store / "manifests/registry.ollama.ai/library/tiny/latest"
    manifest.parent.mkdir(parents=True)
    (store / "blobs").mkdir()
    shutil.copy(LLAMA, store / "blobs" / f"sha256-{digest}")
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}"}
    manifest.write_text(json.dumps({"layers": [layer]}))
    env = {"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    with serve("tiny", "--precision", "f32", env=env) as server:
        assert prompt_logprobs(server, "tiny") == pytest.approx(GOLDEN["logprobs"], abs=1e-3)

    env = {"OLLAMA_MODELS": str(store), "HF_HUB_OFFLINE": "1"}
    assert "ollama pull tiny:9b" in refusal("tiny:9b", env=env)
    manifest.write_text(json.dumps({"layers": [layer | {"digest": "sha256:../../x"}]}))
    assert "no SHA-256" in refusal("tiny:latest", env=env)
    adapter = layer | {"mediaType": "application/vnd.ollama.image.adapter"}
    manifest.write_text(json.dumps({"layers": [layer, adapter]}))
    assert "--lora" in refusal("tiny:latest", env=env)


def without(name):
    return {key: value for key, value in TENSORS.items() if key != name}


@pytest.mark.parametrize(
    ("keys", "tensors", "words"),
    [
        ({"general.architecture": "gemma\n9"}, TENSORS, r"architecture 'gemma\x0a9'"),
        ({"general.architecture": "qwen2moe"}, TENSORS, "nearest to this model is qwen3moe"),
        ({"general.architecture": "z", "z.attention.kv_lora_rank": 8}, TENSORS, "is deepseek2"),
        ({"tokenizer.ggml.pre": "new-bpe"}, TENSORS, "pre-tokenizer 'new-bpe'"),
        ({"tokenizer.ggml.model": "bert"}, TENSORS, "kind 'bert'"),
        ({"tokenizer.ggml.token_type": [1]}, TENSORS, "an entry for each token"),
        ({"llama.block_count": None}, TENSORS, "lacks the key llama.block_count"),
        ({"llama.block_count": "2"}, TENSORS, "llama.block_count: it must be a number"),
        ({"llama.block_count": 1}, TENSORS, "does not use in Tandem: blk.1."),
        ({"llama.feed_forward_length": 96}, TENSORS, "shape [64, 32], but the model calls for"),
        ({"llama.feed_forward_length": [64, 96]}, TENSORS, "layers of different sizes"),
        ({"llama.rope.scaling.type": "longrope"}, TENSORS, "it is 'longrope'"),
        ({}, without("blk.1.attn_k.weight"), "no tensor for model.layers.1.self_attn.k_proj"),
        ({}, TENSORS | {"x": (np.zeros(4, np.int32), None)}, "tensor x has the type I32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_fit_is_named(tmp_path, keys, tensors, words):
    assert words in refusal(write_gguf(tmp_path / "model.gguf", KEYS | keys, tensors))


def test_misplaced_files_get_a_remedy(tmp_path):
    assert "cannot open the file" in refusal(tmp_path / "absent.gguf")
    assert "--lora" in refusal(GGUF / "llama-lora.gguf")
    assert "not an adapter" in refusal(LLAMA, "--lora", f"a={LLAMA}")
    assert "qwen35" in refusal(LLAMA, "--lora", f"a={GGUF / 'qwen3_5-lora.gguf'}")
    assert "several GGUF files" in refusal(GGUF)
    for part in PARTS[:2]:
        shutil.copy(part, tmp_path)
    assert f"{PARTS[2].name} is missing" in refusal(tmp_path)
    shutil.copy(PARTS[1], tmp_path / PARTS[2].name)
    assert "there twice" in refusal(tmp_path)
    assert "one of 3 parts" in refusal(shutil.copy(PARTS[0], tmp_path / "renamed.gguf"))


def text(value: bytes) -> bytes:
    return struct.pack("<Q", len(value)) + value


def header(tensors=0, keys=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def tensor(name=b"t", shape=(32,), kind=0, offset=0):
    return text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


DAMAGED = {
    "no GGUF file": b"GGML" + bytes(40),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "version 1 of": header(version=1),
    "big-endian": header(version=3 << 24),
    "cut short within its header": LLAMA.read_bytes()[:3000],
    "cut short: it has": LLAMA.read_bytes()[:-100],
    "tensors, and the limit": header(tensors=1 << 60),
    "keys, and the limit": header(keys=1 << 60),
    "a name is longer": header(keys=1) + struct.pack("<Q", 1 << 60),
    "larger than 64 MiB": header(keys=1) + text(b"k") + struct.pack("<IIQ", 9, 10, 1 << 61),
    "no known type": header(keys=1) + text(b"k") + struct.pack("<IIQ", 9, 9, 1),
    "given twice": header(keys=2) + (text(b"k") + struct.pack("<IB", 0, 1)) * 2,
    "power of two": header(keys=1) + text(b"general.alignment") + struct.pack("<II", 4, 0),
    "more than 2^29 rows": header(1) + tensor(shape=(32, 1 << 28, 1 << 28)),
    "no whole blocks of Q4_K": header(1) + tensor(kind=12),
    "outside the file": header(1) + tensor(offset=2**64 - 32),
    "overlaps": header(2) + tensor() + tensor(b"u", offset=32) + bytes(512),
}


@pytest.mark.parametrize("words", DAMAGED)
def test_a_damaged_header_is_refused_in_little_memory(tmp_path, words):
    (tmp_path / "model.gguf").write_bytes(DAMAGED[words])
    plan = subprocess.run(
        [TANDEM, "plan", tmp_path / "model.gguf"],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20)),
    )
    assert plan.returncode == 1
    assert words in plan.stderr
