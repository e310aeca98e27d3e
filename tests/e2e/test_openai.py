"""The real program, driven by OpenAI's own client and checked against its types."""

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import openai
import pytest
from openai.types import Completion, Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from program import REAL_MODEL, TINY_MODELS, serve

# The client marks every call of /v1/completions with just this word.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated$:DeprecationWarning")

PROMPT = "red green blue red green blue red"
MESSAGES = [{"role": "user", "content": PROMPT}]
# A tiny model's random weights could pick EOS anywhere.
ENDLESS = {"model": "tiny", "extra_body": {"ignore_eos": True}}
GREEDY = ENDLESS | {"temperature": 0}


@pytest.fixture
def client(tiny_server) -> openai.OpenAI:
    return tiny_server.client()


@pytest.fixture
def real(real_server) -> openai.OpenAI:
    return real_server.client()


def complete(client: openai.OpenAI, stream: bool, **options) -> tuple[str, str]:
    """The text and the finish reason of one choice."""
    reply = client.completions.create(stream=stream, **options)
    parts = [chunk.choices[0] for chunk in (reply if stream else [reply])]
    return "".join(part.text for part in parts), parts[-1].finish_reason


def test_replies_have_exactly_the_types_of_the_reference(client):
    chat = client.chat.completions.with_raw_response
    options = GREEDY | {"messages": MESSAGES, "max_tokens": 4, "logprobs": True, "top_logprobs": 2}
    whole = ChatCompletion.model_validate_json(chat.create(**options).text, strict=True)
    assert whole.system_fingerprint and whole.usage.completion_tokens == 4

    stream = chat.create(**options, stream=True, stream_options={"include_usage": True})
    *events, done = stream.http_response.read().decode().removesuffix("\n\n").split("\n\n")
    assert done == "data: [DONE]"
    chunks = [ChatCompletionChunk.model_validate_json(event[6:], strict=True) for event in events]
    assert chunks[-1].choices == [] and chunks[-1].usage.total_tokens == whole.usage.total_tokens

    raw = client.completions.with_raw_response.create(**GREEDY, prompt=PROMPT, logprobs=2)
    assert Completion.model_validate_json(raw.text, strict=True).usage.completion_tokens == 16


def test_the_stream_accumulator_arrives_at_the_unstreamed_reply(client):
    options = ENDLESS | {"messages": MESSAGES, "max_tokens": 24, "n": 3, "seed": 5}
    options |= {"temperature": 1.5, "logprobs": True, "top_logprobs": 3}
    whole = client.chat.completions.create(**options)
    with client.chat.completions.stream(**options) as stream:
        gathered = stream.until_done().current_completion_snapshot
    for ours, theirs in zip(whole.choices, gathered.choices, strict=True):
        assert (theirs.message.role, theirs.message.content) == ("assistant", ours.message.content)
        assert theirs.logprobs.content == ours.logprobs.content
    assert len({choice.message.content for choice in whole.choices}) == 3


def test_concurrent_streams_equal_their_solo_runs(client):
    def run(seed: int, stream: bool) -> tuple[str, str]:
        return complete(client, stream, **ENDLESS, prompt=PROMPT[seed:], seed=seed, max_tokens=32)

    alone = [run(seed, False) for seed in range(16)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(run, range(16), [True] * 16)) == alone


@pytest.mark.parametrize("stream", [False, True])
def test_the_context_ends_output_but_never_cuts_a_prompt(client, stream):
    assert complete(client, stream, **GREEDY, prompt=[9] * 250, max_tokens=999)[1] == "length"
    with pytest.raises(openai.BadRequestError, match="256.*600") as error:
        client.completions.create(**GREEDY, prompt=[9] * 600, stream=stream)
    assert (error.value.param, error.value.code) == ("prompt", "context_length_exceeded")


def test_a_repeated_prompt_reports_cached_tokens(client):
    options = GREEDY | {"prompt": list(range(20, 220)), "max_tokens": 999}
    cold, warm = (client.completions.create(**options) for _ in range(2))
    assert cold.usage.prompt_tokens_details.cached_tokens == 0
    assert 100 < warm.usage.prompt_tokens_details.cached_tokens < 200
    assert warm.usage.total_tokens == 256
    assert warm.choices == cold.choices


def test_logit_bias_forces_a_token(client):
    options = {"return_tokens_as_token_ids": True}
    reply = client.completions.create(
        model="tiny", prompt=PROMPT, logit_bias={"77": 100}, logprobs=0, extra_body=options
    )
    assert reply.choices[0].logprobs.tokens == ["token_id:77"] * 16


def test_models(client):
    assert [model.id for model in client.models.list()] == [str(TINY_MODELS / "llama"), "tiny"]
    raw = client.models.with_raw_response.retrieve(str(TINY_MODELS / "llama"))
    assert Model.model_validate_json(raw.text, strict=True).id == str(TINY_MODELS / "llama")
    with pytest.raises(openai.NotFoundError) as error:
        client.chat.completions.create(model="other", messages=MESSAGES)
    assert error.value.code == "model_not_found"


def test_an_api_key_and_a_template_from_flags(tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("{{ raise_exception('my own template') }}")
    with serve(TINY_MODELS / "llama", "--api-key", "k3y", "--chat-template", str(template)) as ours:
        with pytest.raises(openai.AuthenticationError):
            ours.client("wrong").completions.create(model="tgi", prompt=PROMPT)
        with pytest.raises(openai.BadRequestError, match="my own template"):
            ours.client("k3y").chat.completions.create(model="tgi", messages=MESSAGES)


def test_a_real_model_chats(real):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    stream = real.chat.completions.create(
        model=REAL_MODEL, messages=question, temperature=0, max_tokens=200, stream=True
    )
    parts = [chunk.choices[0] for chunk in stream]
    answer = "".join(part.delta.content for part in parts)
    assert "Paris" in answer and "<|im_end|>" not in answer
    assert len(parts) > 3 and parts[-1].finish_reason == "stop"


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_from_the_middle_of_one_token_to_the_middle_of_another(real, stream):
    options = {"model": REAL_MODEL, "prompt": PROMPT, "temperature": 0, "max_tokens": 48}
    plain = real.completions.create(**options, logprobs=0).choices[0]
    tokens = plain.logprobs.tokens
    starts = [0, *accumulate(map(len, tokens))]
    stop = plain.text[starts[3] + len(tokens[3]) // 2 : starts[5] + len(tokens[5]) // 2 + 1]
    assert complete(real, stream, **options, stop=stop) == (plain.text.split(stop)[0], "stop")


@pytest.mark.parametrize("max_tokens", [0, 1])
def test_continuations_are_scored_as_lm_evaluation_harness_does_it(real, max_tokens):
    context = "Monday, Tuesday, Wednesday,"
    prompts = [f"{context} Thursday", f"{context} pebble"]
    reply = real.completions.create(
        model=REAL_MODEL,
        prompt=prompts,
        echo=True,
        logprobs=1,
        max_tokens=max_tokens,
        temperature=0,
    )
    scores = []
    for prompt, choice in zip(prompts, reply.choices, strict=True):
        logprobs = choice.logprobs
        assert choice.text.startswith(prompt) and "".join(logprobs.tokens) == choice.text
        assert logprobs.token_logprobs[0] is None and logprobs.top_logprobs[0] is None
        first = logprobs.text_offset.index(len(context))
        is_greedy = logprobs.token_logprobs[first] == max(logprobs.top_logprobs[first].values())
        scores.append((logprobs.token_logprobs[first], is_greedy))
    (likely, likely_is_greedy), (odd, odd_is_greedy) = scores
    assert likely > -1 and likely_is_greedy
    assert odd < -5 and not odd_is_greedy
