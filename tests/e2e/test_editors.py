"""/infill as llama.vim uses it, and /tokenize and /detokenize in llama.cpp's and vLLM's forms."""

import json
import re

from scripted import CODE, CONTEXT

AROUND = {"input_prefix": "def f():\n", "prompt": "    #code ", "input_suffix": "\nf()\n"}
OWN_FILE = (
    "<|file_sep|>filename\n<|fim_prefix|>def f():\n    #code <|fim_suffix|>\nf()\n<|fim_middle|>"
)
REPOSITORY = "<|repo_name|>myproject\n"


def infill(server, **fields):
    reply = server.post("/infill", AROUND | fields)
    assert reply.status_code == 200, reply.text
    return reply.json()


def test_the_prompt_has_the_other_files_that_fit(scripted_server):
    near = {"filename": "near.py", "text": "import os\n", "time": [1, 2]}
    far = {"filename": "far.py", "text": "~" * CONTEXT}
    reply = infill(scripted_server, input_extra=[far, near], model="any")
    assert (reply["content"], reply["stop_type"], reply["truncated"]) == (CODE, "eos", True)
    expected = scripted_server.encode(f"{REPOSITORY}<|file_sep|>near.py\nimport os\n{OWN_FILE}")
    scripted_server.assert_has_read(expected, reply["tokens_evaluated"])


def test_source_code_never_becomes_a_control_token(scripted_server):
    def count(text):
        fields = {"input_suffix": text, "input_extra": [{"filename": text, "text": text}]}
        return infill(scripted_server, **fields, n_predict=0)["tokens_evaluated"]

    for marker in ("<|fim_middle|>", "<|file_sep|>", "<|im_end|>"):
        assert count(marker) > count("a") + 15


def test_what_llama_vim_sends(scripted_server):
    fields = ["content", "timings/predicted_n", "truncated", "tokens_cached", "timings/none"]
    body = {"n_indent": 4, "top_k": 40, "t_max_predict_ms": 60000, "response_fields": fields}
    reply = scripted_server.post("/infill", AROUND | body)
    assert re.search(r'"content"\s*:"', reply.text)  # its test for a usable reply
    assert list(reply.json()) == fields[:-1]
    assert reply.json()["content"] == "first()\n    second()\n  "
    warming = {"n_predict": 0, "temperature": 0.0, "samplers": [], "response_fields": [""]}
    assert infill(scripted_server, **warming) == {}


def test_a_stream_and_several_suggestions(scripted_server):
    reply = scripted_server.post("/infill", AROUND | {"stream": True, "stop": ["outside"]})
    events = [json.loads(data) for data in re.findall(r"(?m)^data: (.*)$", reply.text)]
    assert "".join(event["content"] for event in events) == CODE.partition("outside")[0]
    assert (events[-1]["stop"], events[-1]["stopping_word"]) == (True, "outside")
    assert [each["content"] for each in infill(scripted_server, n_cmpl=2)] == [CODE] * 2


def test_errors(scripted_server, tiny_server):
    error = scripted_server.post("/infill", AROUND | {"prompt": "~" * CONTEXT}).json()["error"]
    assert (error["type"], error["n_ctx"]) == ("exceed_context_size_error", CONTEXT)
    assert "no fill-in-the-middle" in tiny_server.post("/infill", AROUND).json()["error"]["message"]
    assert scripted_server.post("/detokenize", {"tokens": [1 << 30]}).status_code == 422


def test_tokenize_and_detokenize(scripted_server):
    def post(path, **body):
        return scripted_server.post(path, body).json()

    text = "Grüß <|im_end|> dich"
    ids = scripted_server.encode(text)
    assert post("/tokenize", content=text) == {"tokens": ids}
    assert post("/detokenize", tokens=ids) == {"prompt": text, "content": text}
    pieces = [each["piece"] for each in post("/tokenize", content=text, with_pieces=True)["tokens"]]
    assert b"".join(p.encode() if isinstance(p, str) else bytes(p) for p in pieces) == text.encode()
    plain = post("/tokenize", content=text, parse_special=False)["tokens"]
    assert scripted_server.tokenizer.decode(plain, skip_special_tokens=True) == text
    counted = {"count": len(ids), "max_model_len": CONTEXT, "tokens": ids, "token_strs": None}
    assert post("/tokenize", prompt=text) == counted
    messages = [{"role": "user", "content": "Hi"}]
    assert post("/tokenize", messages=messages)["tokens"] == scripted_server.render(messages)
