"""Fields that other servers' clients send, on the real program."""

import re

import pytest
from program import TINY_MODELS, serve
from tokenizers import Tokenizer

MODEL = TINY_MODELS / "llama"
EOS = Tokenizer.from_file(str(MODEL / "tokenizer.json")).token_to_id("<|im_end|>")
EAGER_TO_STOP = {"prompt": "a b a b a b", "temperature": 0, "logit_bias": {EOS: 100}}


def complete(server, **fields):
    reply = server.post("/v1/completions", fields)
    assert reply.ok, reply.text
    [choice] = reply.json()["choices"]
    return choice["text"], choice["finish_reason"], reply.json()["usage"]["completion_tokens"]


def test_min_tokens_only_bans_the_stop_tokens(tiny_server):
    assert complete(tiny_server, **EAGER_TO_STOP) == ("", "stop", 1)
    banned = EAGER_TO_STOP | {"logit_bias": {EOS: -100}}
    text, _, _ = complete(tiny_server, **banned, max_tokens=7)
    assert complete(tiny_server, **EAGER_TO_STOP, min_tokens=7) == (text, "stop", 8)
    assert complete(tiny_server, **EAGER_TO_STOP, min_tokens=99, max_tokens=7) == (
        text,
        "length",
        7,
    )


@pytest.mark.parametrize(("pattern", "letters"), [("x{1,3}", 3), ("x+", 6)])
def test_min_tokens_goes_as_far_as_a_grammar_allows(tiny_server, pattern, letters):
    regex = {"type": "regex", "value": pattern.replace("x", "~")}
    reply = complete(tiny_server, **EAGER_TO_STOP, min_tokens=6, response_format=regex)
    assert reply == ("~" * letters, "stop", letters + 1)


def test_best_of_counts_its_prompt_once():
    with serve(MODEL, "--threads", "1") as server:
        inputs = "Three ships sailed into the bay"
        size = len(server.post("/tokenize", {"inputs": inputs}).json())
        parameters = {"best_of": 3, "do_sample": True, "max_new_tokens": 2}
        assert server.post("/generate", {"inputs": inputs, "parameters": parameters}).ok
        counts = server.metrics().items()
        assert sum(n for name, n in counts if name.startswith("tandem_prompt_tokens_total")) == size


def test_ignored_fields_are_named_once():
    with serve(MODEL, "--threads", "1") as server:

        def named_up_to(last):
            complete(server, prompt="a", max_tokens=1, **{last: 1})
            server.wait_for_log(last)
            return re.findall(r"ignoring the field '(.*)', ", server.log)

        for _ in range(2):
            server.client().chat.completions.create(
                model="tgi",
                messages=[{"role": "user", "content": "Hi"}],
                max_tokens=1,
                store=True,
                metadata={"run": "7"},
                reasoning_effort="low",
                extra_body={"n_predict": 1, "guided_regex": "a", "mirostat": None, "a\nb" * 99: 1},
            )
        parameters = {"max_new_tokens": 1, "novelty": 1}
        assert server.post("/generate", {"inputs": "a", "parameters": parameters}).ok
        server.wait_for_log("novelty")
        expected = {"store", "metadata", "a\\x0ab" * 21 + "a", "parameters.novelty", "fence"}
        assert sorted(named_up_to("fence")) == sorted(expected)

        complete(server, prompt="a", max_tokens=1, **{f"field{i}": 1 for i in range(999)})
        server.wait_for_log("no more ignored fields")
        assert server.log.count("ignoring the field") == 256
