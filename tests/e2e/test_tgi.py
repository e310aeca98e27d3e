"""TGI's routes, driven by its two clients and checked against its own API description."""

import json

import pytest
import text_generation
from huggingface_hub import InferenceClient
from huggingface_hub.errors import ValidationError
from openapi_schema_validator import OAS30Validator
from program import REPO
from text_support import real_checkpoint
from tokenizers import Tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:text_generation")

SPEC = REPO.parent / "shared/reference/tgi-openapi.json"
PROMPT = "The capital of France is"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture
def hub_client(real_server):
    return InferenceClient(real_server.url, provider="hf-inference")


@pytest.fixture
def tgi_client(real_server):
    return text_generation.Client(real_server.url, timeout=600)


@pytest.fixture
def greedy(real_server):
    """The same continuation through OpenAI's route, which is tested against transformers."""
    body = {"prompt": PROMPT, "temperature": 0, "max_tokens": 8, "logprobs": 2}
    return real_server.post("/v1/completions", body).json()["choices"][0]


def test_inference_client_generates(hub_client, greedy):
    text = hub_client.text_generation(PROMPT, max_new_tokens=8, return_full_text=False)
    assert text == greedy["text"]
    pieces = hub_client.text_generation(PROMPT, max_new_tokens=8, stream=True)
    assert list(pieces) == greedy["logprobs"]["tokens"]

    options = {"details": True, "decoder_input_details": True, "top_n_tokens": 2}
    reply = hub_client.text_generation(PROMPT, max_new_tokens=8, return_full_text=True, **options)
    details = reply.details
    assert reply.generated_text == PROMPT + greedy["text"]
    assert (details.finish_reason, details.generated_tokens, details.seed) == ("length", 8, None)
    assert "".join(token.text for token in details.prefill) == PROMPT
    assert [token.logprob for token in details.tokens] == greedy["logprobs"]["token_logprobs"]
    tops = [{token["text"]: token["logprob"] for token in top} for top in details.top_tokens]
    assert tops == greedy["logprobs"]["top_logprobs"]


def test_inference_client_chats_and_inspects(hub_client):
    reply = hub_client.chat_completion(QUESTION, temperature=0)
    chunks = hub_client.chat_completion(QUESTION, temperature=0, stream=True)
    assert "Paris" in reply.choices[0].message.content
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert streamed == reply.choices[0].message.content
    assert hub_client.health_check()
    assert hub_client.get_endpoint_info()["model_sha"] == real_checkpoint().name


@pytest.mark.parametrize("stream", [False, True])
def test_inference_client_understands_refusals(hub_client, stream):
    for options in [{"watermark": True}, {"adapter_id": "lost"}]:
        with pytest.raises(ValidationError, match=next(iter(options))):
            hub_client.text_generation(PROMPT, stream=stream, **options)


def test_tgis_client_generates(tgi_client, greedy):
    assert tgi_client.generate(PROMPT, max_new_tokens=8).generated_text == greedy["text"]
    events = list(tgi_client.generate_stream(PROMPT, max_new_tokens=8))
    assert [event.token.text for event in events] == greedy["logprobs"]["tokens"]
    assert events[-1].generated_text == greedy["text"]

    stopped = tgi_client.generate(PROMPT, stop_sequences=["Paris"], decoder_input_details=True)
    assert (stopped.generated_text, stopped.details.finish_reason) == (" Paris", "stop_sequence")
    cut = tgi_client.generate("Well. " + PROMPT, max_new_tokens=8, truncate=4)
    assert cut == tgi_client.generate(" capital of France is", max_new_tokens=8)
    with pytest.raises(text_generation.errors.ValidationError, match="watermark"):
        tgi_client.generate(PROMPT, watermark=True)
    assert "Paris" in tgi_client.chat(QUESTION, temperature=0).choices[0].message.content


def test_best_of_returns_the_likeliest_and_each_seed_gives_its_text_again(tgi_client):
    options = {"max_new_tokens": 6, "temperature": 1.5, "typical_p": 0.9}
    best = tgi_client.generate("Once", best_of=4, **options)
    others = best.details.best_of_sequences

    def mean_logprob(tokens):
        return sum(token.logprob for token in tokens) / len(tokens)

    assert len(others) == 3
    assert mean_logprob(best.details.tokens) >= max(mean_logprob(o.tokens) for o in others)
    for seed, tokens in [(each.seed, each.tokens) for each in [best.details, *others]]:
        assert tgi_client.generate("Once", seed=seed, **options).details.tokens == tokens


def test_tokenize_agrees_with_the_tokenizers_library(real_server):
    reference = Tokenizer.from_file(str(real_checkpoint() / "tokenizer.json"))
    text = "Größe 12 <|im_end|>"
    tokens = real_server.post("/tokenize", {"inputs": text}).json()
    assert [token["id"] for token in tokens] == reference.encode(text).ids
    assert b"".join(text.encode()[t["start"] : t["stop"]] for t in tokens) == text.encode()

    chat = real_server.post("/chat_tokenize", {"messages": QUESTION}).json()
    assert chat["templated_text"].endswith("France?<|im_end|>\n<|im_start|>assistant\n")
    ids = [token["id"] for token in chat["tokenize_response"]]
    assert ids == reference.encode(chat["templated_text"]).ids


DETAILS = {"max_new_tokens": 3, "details": True, "top_n_tokens": 2}
BEST_OF = DETAILS | {"decoder_input_details": True, "best_of": 2, "do_sample": True}


@pytest.mark.skipif(not SPEC.exists(), reason="TGI's API description is not beside the checkout")
@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/", {"inputs": PROMPT, "parameters": BEST_OF}, 200),
        ("/", {"inputs": PROMPT, "parameters": DETAILS, "stream": True}, 200),
        ("/generate", {"inputs": PROMPT, "parameters": {"max_new_tokens": 3}}, 200),
        ("/generate", {"inputs": PROMPT, "parameters": BEST_OF}, 200),
        ("/generate", {"inputs": ""}, 422),
        ("/generate_stream", {"inputs": PROMPT, "parameters": DETAILS}, 200),
        ("/invocations", {"inputs": PROMPT, "parameters": DETAILS, "stream": True}, 200),
        ("/tokenize", {"inputs": PROMPT}, 200),
        ("/chat_tokenize", {"messages": QUESTION}, 200),
        ("/v1/chat/completions", {"messages": QUESTION, "max_tokens": 3, "logprobs": True}, 200),
        ("/v1/completions", {"prompt": PROMPT}, 200),
        ("/info", None, 200),
    ],
)
def test_replies_follow_tgis_description(tiny_server, path, body, status):
    spec = json.loads(SPEC.read_text())
    reply = tiny_server.post(path, body) if body else tiny_server.get(path)
    assert reply.status_code == status
    content_type = reply.headers["Content-Type"].partition(";")[0]
    described = spec["paths"][path]["post" if body else "get"]["responses"][str(status)]
    schema = described["content"][content_type]["schema"] | {"components": spec["components"]}
    texts = [reply.content]
    if content_type == "text/event-stream":
        texts = [line.removeprefix(b"data:") for line in reply.iter_lines() if line]
    assert texts
    for text in texts:
        OAS30Validator(schema).validate(without_nulls_of_references(json.loads(text)))


def without_nulls_of_references(reply):
    """The description puts `nullable` beside `allOf`, where OpenAPI 3.0 gives it no effect."""
    if not isinstance(reply, dict):
        return reply
    return {key: value for key, value in reply.items() if (key, value) != ("details", None)}
