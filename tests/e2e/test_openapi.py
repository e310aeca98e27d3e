"""/openapi.json against what the server really does."""

import json
import re

import pytest
import requests
import scripted
from openapi_schema_validator import OAS31Validator
from program import REPO

CHAT = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4, "seed": 1}
COMPLETION = {"prompt": ["a b", "c"], "max_tokens": 3, "echo": True, "logprobs": 2}
STREAM = {"stream": True, "stream_options": {"include_usage": True, "include_drafted": True}}
DETAILS = {"max_new_tokens": 3, "details": True, "top_n_tokens": 2}
BEST_OF = DETAILS | {"best_of": 2, "do_sample": True, "decoder_input_details": True}
TOOL = {"name": "f", "parameters": {"type": "object", "properties": {}}}
CALL = CHAT | {
    "tools": [{"type": "function", "function": TOOL}],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
    "max_tokens": 60,
}
DIGITS = {"type": "regex", "value": "[0-9]{2}"}
PATH_VALUES = {"id": "tiny", "file": "main.js"}

POSTS = [
    ("/v1/chat/completions", CHAT | {"logprobs": True, "top_logprobs": 2, "n": 2, "stop": None}),
    ("/v1/chat/completions", CHAT | STREAM | {"logprobs": True, "thinking_budget": 0}),
    ("/v1/chat/completions", CHAT | {"response_format": {"type": "json_object"}}),
    ("/v1/chat/completions", CALL),
    ("/v1/chat/completions", CALL | STREAM),
    ("/v1/completions", COMPLETION),
    ("/v1/completions", COMPLETION | STREAM),
    ("/generate", {"inputs": "a b", "parameters": BEST_OF}),
    ("/generate", {"inputs": "a b", "parameters": {"grammar": DIGITS}}),
    ("/generate_stream", {"inputs": "a b", "parameters": DETAILS}),
    ("/", {"inputs": "a b", "parameters": DETAILS}),
    ("/", {"inputs": "a b", "parameters": DETAILS, "stream": True}),
    ("/invocations", {"inputs": "a b", "parameters": DETAILS}),
    ("/invocations", CHAT | STREAM),
    ("/invocations", COMPLETION),
    ("/tokenize", {"inputs": "a b"}),
    ("/chat_tokenize", CHAT),
    ("/tokenize", {"content": "a é", "with_pieces": True}),
    ("/tokenize", {"prompt": "a b", "return_token_strs": True}),
    ("/detokenize", {"tokens": [5, 6]}),
    ("/v1/messages/count_tokens", CHAT),
    ("/api/show", {"model": "tiny"}),
]
WEATHER = {"model": "scripted", "messages": [{"role": "user", "content": "#weather"}]}
# These need a model that reasons, calls tools and fills in the middle.
SCRIPTED_POSTS = [
    ("/v1/messages", WEATHER | {"tools": [{"name": "weather"}], "thinking": {"type": "adaptive"}}),
    ("/v1/responses", {"input": "#weather", "tools": [{"type": "function", "name": "weather"}]}),
    ("/v1/responses", {"input": "#patch", "tools": [{"type": "custom", "name": "patch"}]}),
    ("/api/chat", WEATHER | {"tools": scripted.TOOLS, "logprobs": True}),
    ("/api/generate", {"model": "scripted", "prompt": "#weather"}),
    ("/infill", {"input_prefix": "#code", "input_suffix": "", "n_cmpl": 2}),
]


@pytest.fixture(scope="module")
def description(tiny_server):
    return tiny_server.get("/openapi.json").json()


def closed(schema):
    """A copy that refuses unnamed fields, so that none can be sent without being described."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return extra | {key: closed(value) for key, value in schema.items()}


def request_validator(description, path):
    schema = description["paths"][path]["post"]["requestBody"]["content"]["application/json"]
    return OAS31Validator(schema["schema"] | {"components": description["components"]})


def check_reply(description, path, reply):
    responses = description["paths"][path][reply.request.method.lower()]["responses"]
    response = responses["200" if reply.status_code == 200 else "default"]
    if "$ref" in response:
        response = description["components"]["responses"][response["$ref"].split("/")[-1]]
    kind = reply.headers["Content-Type"].split(";")[0]
    if kind == "text/event-stream":
        values = [json.loads(data) for data in re.findall(rb"(?m)^data: (\{.*)$", reply.content)]
    elif kind == "application/x-ndjson":
        values = [json.loads(line) for line in reply.content.splitlines()]
    else:
        values = [reply.json() if kind == "application/json" else reply.text]
    assert values
    schema = response["content"][kind]["schema"] | {"components": description["components"]}
    validator = OAS31Validator(closed(schema))
    for value in values:
        validator.validate(value)


def test_its_schemas_are_sound_and_its_version_is_the_servers(tiny_server, description):
    assert description["info"]["version"] == tiny_server.get("/info").json()["version"]
    OAS31Validator.check_schema({"$defs": description["components"]["schemas"]})
    for kind, name in re.findall(r'"#/components/(\w+)/(\w+)"', json.dumps(description)):
        assert name in description["components"][kind]


def test_it_names_exactly_the_routes_that_are_served(tiny_server, description):
    described = {
        path.format(**PATH_VALUES): {method.upper() for method in methods}
        for path, methods in description["paths"].items()
    }
    # Whatever looks like a path in the source may be a route. A 405 tells its methods.
    sources = "".join(path.read_text() for path in (REPO / "src" / "api").rglob("*.cc"))
    candidates = set(re.findall(r'"(/[\w/.-]*)"', sources)) - {"/v1/models/"}
    served = {}
    for path in candidates | set(described):
        reply = requests.put(tiny_server.url + path, timeout=60)
        if reply.status_code != 404:
            served[path] = set(reply.headers["Allow"].split(", "))
    assert served == described


@pytest.mark.parametrize(("path", "body"), POSTS)
def test_requests_and_their_replies_fit(tiny_server, description, path, body):
    request_validator(description, path).validate(body)
    reply = tiny_server.post(path, body)
    assert reply.status_code == 200, reply.text
    check_reply(description, path, reply)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("path", "body"), SCRIPTED_POSTS)
def test_scripted_replies_fit(scripted_server, description, path, body, stream):
    request_validator(description, path).validate(body)
    reply = scripted_server.post(path, body | {"stream": stream})
    assert reply.status_code == 200, reply.text
    check_reply(description, path, reply)


def test_pages_and_errors_fit(tiny_server, description):
    for path, methods in description["paths"].items():
        if "get" in methods:
            reply = tiny_server.get(path.format(**PATH_VALUES))
            assert reply.status_code == 200
            check_reply(description, path, reply)
            check_reply(description, path, tiny_server.get(path.format(id="none", file="none")))
        if "post" in methods:
            assert not request_validator(description, path).is_valid({})
            reply = tiny_server.post(path, {})
            assert reply.status_code in (400, 422)
            check_reply(description, path, reply)
