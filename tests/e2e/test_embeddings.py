"""Embedders and rerankers, against sentence-transformers' results in tests/fixtures/encoders."""

import json
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from mock_hub import REPO_ID, MockHub
from program import REPO, TANDEM, TINY_MODELS, refusal, serve
from transformers import AutoTokenizer

ENCODERS = REPO / "tests" / "fixtures" / "encoders"
GOLDENS = json.loads((ENCODERS / "goldens.json").read_text())
TEXTS, QUERIES = GOLDENS["texts"], GOLDENS["queries"]
VECTORS, SCORES = GOLDENS["vectors"], GOLDENS["scores"]
SHORT, LONG = TEXTS[:6], TEXTS[-1]
LIMIT = 280


def serve_all(*flags):
    return serve(None, "--models-dir", str(ENCODERS), *flags)


@pytest.fixture(scope="module")
def exact():
    with serve_all("--precision", "f32") as server:
        yield server


@pytest.fixture(scope="module")
def usual():
    with serve_all() as server:
        yield server


def ask(server, path, **body):
    reply = server.post(path, body)
    assert reply.status_code == 200, reply.text
    return reply.json()


def embed(server, model, inputs, **fields):
    fields = {"model": model, "input": inputs, "truncate": True} | fields
    return [each["embedding"] for each in ask(server, "/v1/embeddings", **fields)["data"]]


def score(server, model, query, texts):
    reply = ask(server, "/v1/rerank", model=model, query=query, documents=texts, truncate=True)
    return [each["relevance_score"] for each in sorted(reply["results"], key=lambda r: r["index"])]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("model", VECTORS)
def test_vectors_match_sentence_transformers(exact, usual, model):
    expected = VECTORS[model]
    assert_close(embed(exact, model, TEXTS), expected["plain"])
    assert_close(embed(exact, model, TEXTS[0], prompt_name="query"), expected["query"])
    cosines = (unit(embed(usual, model, TEXTS)) * unit(expected["plain"])).sum(axis=1)
    assert cosines.min() >= 0.998  # random weights round worse than trained ones


@pytest.mark.parametrize("model", SCORES)
def test_scores_match_sentence_transformers(exact, model):
    assert_close([score(exact, model, query, TEXTS) for query in QUERIES], SCORES[model])


@pytest.mark.parametrize("model", ["bert", "roberta", "qwen3"])
def test_text_gives_the_bits_of_the_ids_that_transformers_makes(usual, model):
    draw = random.Random(1)
    parts = [*"".join(TEXTS[:10]), *" ".join(TEXTS[:10]).split(), *" " * 200]
    texts = ["".join(draw.choices(parts, k=draw.randrange(30))) for _ in range(300)]
    tokenizer = AutoTokenizer.from_pretrained(ENCODERS / model)
    assert embed(usual, model, texts) == embed(
        usual, model, tokenizer(texts, truncation=True)["input_ids"]
    )


def results_of(server, in_batches):
    """Every model's, for each text alone, or from requests that share steps."""

    def run(task):
        model, texts = task
        return score(server, model, QUERIES[0], texts) if model in SCORES else embed(server, *task)

    models = ["bert", "bert-old", "xlm-roberta", "qwen3", "bert-reranker"]
    if not in_batches:
        return [[run((model, [text]))[0] for text in TEXTS] for model in models]
    with ThreadPoolExecutor(4) as pool:
        tasks = [(model, texts) for model in models for texts in (TEXTS, TEXTS[::-1])]
        found = list(pool.map(run, tasks))
    assert found[::2] == [each[::-1] for each in found[1::2]]
    return found[::2]


@pytest.mark.parametrize("precision", ["f32", "bf16", "int8", "int4"])
def test_no_bit_depends_on_the_batch_the_threads_or_the_instruction_set(precision):
    common = ["--models-dir", str(ENCODERS), "--precision", precision]
    with serve(None, *common, "--threads", "1") as server:
        alone = results_of(server, in_batches=False)
    layouts = [("avx2", 3, 1000), ("avx512", 2, 37), ("neon", 3, 37)]
    for isa, threads, rows in layouts + [("scalar", 2, 100)] * (precision == "int8"):
        flags = ["--isa", isa, "--threads", str(threads), "--max-batch-prefill-tokens", str(rows)]
        if isa not in supported_isas():
            continue
        with serve(None, *common, *flags) as server:
            assert results_of(server, in_batches=True) == alone, isa


def supported_isas():
    with open("/proc/cpuinfo") as file:
        features = set(file.read().split())
    needs = {"avx2": "avx2", "avx512": "avx512_vnni", "neon": "asimddp"}
    return {"scalar"} | {isa for isa, feature in needs.items() if feature in features}


def test_openai_library(exact):
    expected = np.array(VECTORS["bert"]["plain"][:6])
    client = exact.client()
    reply = client.embeddings.create(model="bert", input=SHORT)  # in base64
    assert [each.index for each in reply.data] == list(range(6))
    assert_close([each.embedding for each in reply.data], expected)
    ids = AutoTokenizer.from_pretrained(ENCODERS / "bert")(SHORT)["input_ids"]
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, ids))
    for size in (1, 2, 3, 7):
        cut = client.embeddings.create(model="bert", input=ids[0], dimensions=size)
        assert_close(cut.data[0].embedding, unit(expected[0, :size]))
    with pytest.raises(openai.BadRequestError, match=r"input\[1\].*over the limit of 280") as error:
        client.embeddings.create(model="bert", input=["a", LONG])
    assert error.value.code == "context_length_exceeded"


def test_truncation_from_either_end(usual):
    ids = AutoTokenizer.from_pretrained(ENCODERS / "bert")(LONG)["input_ids"]
    left = embed(usual, "bert", LONG, truncation_direction="Left")
    assert left == embed(usual, "bert", ids[:1] + ids[1 - LIMIT :], truncate=False)
    short = embed(usual, "bert", LONG, truncate=False, truncate_prompt_tokens=9)
    assert short == embed(usual, "bert", ids[:8] + ids[-1:])


def test_tei_and_ollama_embed(exact):
    raw = np.array(VECTORS["xlm-roberta"]["plain"])
    model = {"model": "xlm-roberta"}
    assert_close(ask(exact, "/embed", inputs=SHORT, **model), unit(raw[:6]))
    assert_close(ask(exact, "/embed", inputs=SHORT[0], normalize=False, **model), raw[:1])
    assert exact.post("/embed", {"inputs": LONG}).json()["error_type"] == "validation"

    reply = ask(exact, "/api/embed", input=TEXTS, model="xlm-roberta:latest", keep_alive="5m")
    assert_close(reply["embeddings"], unit(raw))
    assert reply["model"] == "xlm-roberta:latest" and reply["prompt_eval_count"] > LIMIT
    assert ask(exact, "/api/embed", **model)["embeddings"] == []
    refused = exact.post("/api/embed", {"input": LONG, "truncate": False})
    assert refused.status_code == 400 and "over the limit" in refused.json()["error"]
    assert_close(ask(exact, "/api/embeddings", prompt=LONG, **model)["embedding"], raw[-1])
    assert ask(exact, "/api/embeddings", prompt="", **model) == {"embedding": []}


def test_forms_of_reranking(exact):
    logits = np.array(SCORES["bert-reranker"][0][:6])
    order = np.argsort(-logits).tolist()
    fields = {"model": "bert-reranker", "query": QUERIES[0]}
    documents = [{"text": text} for text in SHORT]
    best = ask(exact, "/rerank", documents=documents, top_n=2, return_documents=True, **fields)
    assert [each["index"] for each in best["results"]] == order[:2]
    assert [each["document"] for each in best["results"]] == [documents[i] for i in order[:2]]
    ranks = ask(exact, "/rerank", texts=SHORT, return_text=True, **fields)
    assert [(each["index"], each["text"]) for each in ranks] == [(i, SHORT[i]) for i in order]
    assert_close([each["score"] for each in ranks], 1 / (1 + np.exp(-logits[order])))
    ranks = ask(exact, "/rerank", texts=SHORT, raw_scores=True, **fields)
    assert_close([each["score"] for each in ranks], logits[order])
    assert ask(exact, "/v1/rerank", documents=[], **fields)["results"] == []


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/embeddings", {}, "'input' is required"),
        ("/v1/embeddings", {"input": []}, "must not be empty"),
        ("/v1/embeddings", {"input": [[]]}, "has no tokens"),
        ("/v1/embeddings", {"input": ["a", None]}, "input[1]"),
        ("/v1/embeddings", {"input": [1, 100000]}, "a token id from 0"),
        ("/v1/embeddings", {"input": ["a"] * 2049}, "at most 2048"),
        ("/v1/embeddings", {"input": "a", "dimensions": 41}, "dimensions"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "int8"}, "float or base64"),
        ("/v1/embeddings", {"input": "a", "prompt_name": "x"}, "document, query"),
        ("/v1/embeddings", {"input": "a", "truncate_prompt_tokens": 2}, "over the limit of 2"),
        ("/v1/embeddings", {"input": "a", "model": "bert-reranker"}, "cannot embed"),
        ("/v1/rerank", {"query": "a"}, "'documents' is required"),
        ("/v1/rerank", {"query": "a", "documents": [{}]}, "documents[0].text"),
        ("/v1/rerank", {"query": "a", "documents": [LONG]}, "with the query"),
        ("/v1/completions", {"prompt": "a"}, "no model that can generate"),
    ],
)
def test_bad_requests(usual, path, body, cause):
    reply = usual.post(path, body)
    assert reply.status_code == 400 and cause in reply.json()["error"]["message"], reply.text


def changed_copy(tmp_path, model, file, change):
    folder = shutil.copytree(ENCODERS / model, tmp_path / model)
    old = json.loads((folder / file).read_text())
    (folder / file).write_text(json.dumps(old + change if isinstance(old, list) else old | change))
    return folder


@pytest.mark.parametrize(
    ("model", "file", "change", "cause"),
    [
        ("bert", "config.json", {"position_embedding_type": "relative_key"}, "absolute positions"),
        ("bert", "config.json", {"model_type": "mpnet"}, "mpnet"),
        ("bert", "config.json", {"hidden_act": "relu"}, "hidden_act"),
        ("bert", "config.json", {"num_hidden_layers": 1}, "encoder.layer.1."),
        ("bert", "tokenizer.json", {"normalizer": {"type": "Nmt"}}, "normalizer Nmt"),
        ("bert", "modules.json", [{"type": "my.Normalize", "path": ""}], "my.Normalize"),
        ("bert", "modules.json", [{"type": "a", "path": "../b"}], "within the model's folder"),
        ("bert", "1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("bert", "2_Normalize/config.json", {"module_input_name": "x"}, "module_input_name"),
        ("bert-reranker", "config.json", {"id2label": {"0": "a", "1": "b"}}, "one label"),
        ("xlm-roberta", "2_Dense/config.json", {"use_residual": True}, "use_residual"),
        ("qwen3", "1_Pooling/config.json", {"pooling_mode": "mean"}, "last token"),
        ("qwen3", "config.json", {"is_causal": False}, "causal"),
    ],
)
def test_a_checkpoint_that_would_be_misread_is_refused(tmp_path, model, file, change, cause):
    assert cause in refusal(changed_copy(tmp_path, model, file, change))


def test_weights_that_are_not_finite_fail_only_the_texts_that_use_them(tmp_path):
    folder = shutil.copytree(ENCODERS / "bert", tmp_path / "bert")
    weights = bytearray((folder / "model.safetensors").read_bytes())
    size = int.from_bytes(weights[:8], "little")
    table = json.loads(weights[8 : 8 + size])["embeddings.word_embeddings.weight"]
    first = 8 + size + table["data_offsets"][0]
    weights[first : first + 2] = np.float16("nan").tobytes()
    (folder / "model.safetensors").write_bytes(weights)
    with serve(folder, "--precision", "f32") as server:
        reply = server.post("/v1/embeddings", {"input": [[5], [0] * 200]})
        assert reply.status_code == 503 and "input 1" in reply.text
        assert_close(embed(server, None, SHORT), VECTORS["bert"]["plain"][:6])


def test_from_the_hub_and_then_from_its_cache(tmp_path):
    folder = ENCODERS / "xlm-roberta"
    hub = MockHub()
    files = [path for path in folder.rglob("*") if path.is_file()]
    hub.publish({str(path.relative_to(folder)): path.read_bytes() for path in files})
    env = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    try:
        for offline in "01":
            with serve(REPO_ID, "--precision", "f32", env=env | {"HF_HUB_OFFLINE": offline}) as s:
                assert_close(embed(s, REPO_ID, TEXTS), VECTORS["xlm-roberta"]["plain"])
    finally:
        hub.close()


def test_beside_a_model_that_generates():
    with serve(TINY_MODELS / "llama", str(ENCODERS / "bert")) as server:
        assert len(embed(server, None, "a")[0]) == 40
        assert ask(server, "/v1/completions", prompt="a", max_tokens=2)["choices"]
        assert "no model that can rerank" in server.post("/rerank", {}).text


@pytest.mark.parametrize("command", ["chat", "plan", "bench"])
def test_other_commands_refuse_an_embedder(command):
    done = subprocess.run([TANDEM, command, ENCODERS / "qwen3"], capture_output=True, input=b"a")
    assert done.returncode > 0 and b"Only `tandem serve` runs it" in done.stderr
