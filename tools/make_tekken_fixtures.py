"""Remakes tests/fixtures/text/tekken_chats.json: conversations as mistral-common encodes them.

It needs requirements-tekken.txt, in an environment of its own, since that wants an older NumPy.
"""

import base64
import json
import tempfile
from pathlib import Path
from typing import Any

from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

Json = dict[str, Any]

FIXTURE = Path(__file__).resolve().parents[1] / "tests/fixtures/text/tekken_chats.json"
LATER_SPECIALS = {
    "v7": [],
    "v11": ["[ARGS]", "[CALL_ID]"],
    "v13": ["[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]"],
}
SPECIALS = 30
SCHEMA = {"type": "object", "properties": {"größe": {"type": "number"}}}
TOOLS = [
    {"function": {"parameters": SCHEMA, "name": "weigh", "strict": True}, "type": "function"},
    {"type": "function", "function": {"name": "rest", "description": "Rests.", "parameters": {}}},
]


def say(role: str, content: Any, **fields: Any) -> Json:
    return {"role": role, "content": content, **fields}


def call(key: str, name: str, arguments: str) -> Json:
    return {"id": key, "type": "function", "function": {"name": name, "arguments": arguments}}


def requests(version: str) -> list[Json]:
    calls = [call("call00001", "weigh", '{"größe":1.5,"b":["é"]}'), call("call00002", "rest", "{}")]
    rounds = [
        say("system", "Be brief."),
        say("user", " Weigh it. "),
        say("assistant", "One moment. ", tool_calls=calls),
        say("tool", '{"kg":3}', tool_call_id="call00001"),
        say("tool", "Rested.", tool_call_id="call00002"),
    ]
    later = [say("assistant", "3 kg.  "), say("user", "And?"), say("system", "Be kind.")]
    bodies: list[Json] = [
        {"messages": [say("user", "Hi"), say("user", "Anyone?")]},
        {"messages": rounds, "tools": TOOLS},
        {"messages": [*rounds, *later, say("user", "Well?")], "tools": TOOLS},
    ]
    if version == "v13":
        parts = [{"type": "thinking", "thinking": "Hm. "}, {"type": "text", "text": "So. "}]
        bodies.append({"messages": [say("user", "Hi"), say("assistant", parts), say("user", "Oh")]})
    return bodies


def settings(version: str) -> Json:
    """All of a tekken.json but its vocabulary, which is the 256 bytes."""
    config = {"pattern": r"\S+|\s+", "num_vocab_tokens": 256, "version": version}
    config |= {"default_vocab_size": 256 + SPECIALS, "default_num_special_tokens": SPECIALS}
    if version == "v7":
        return {"config": config}
    early = [token["token_str"].value for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    specials = [
        {"rank": rank, "token_str": name, "is_control": True}
        for rank, name in enumerate(early + LATER_SPECIALS[version])
    ]
    return {"config": config, "special_tokens": specials}


def record(version: str, folder: Path) -> Json:
    vocab = [
        {"rank": byte, "token_bytes": base64.b64encode(bytes([byte])).decode(), "token_str": None}
        for byte in range(256)
    ]
    (folder / "tekken.json").write_text(json.dumps(settings(version) | {"vocab": vocab}))
    tokenizer = MistralTokenizer.from_file(folder / "tekken.json")
    chats = []
    for body in requests(version):
        ids = tokenizer.encode_chat_completion(ChatCompletionRequest.from_openai(**body)).tokens
        chats.append({"body": body, "prompt": tokenizer.decode(ids, SpecialTokenPolicy.KEEP)})
    names = [tokenizer.decode([key], SpecialTokenPolicy.KEEP) for key in range(SPECIALS)]
    return {"file": settings(version), "specials": names, "chats": chats}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = [
            f'"{version}": {json.dumps(record(version, Path(folder)), ensure_ascii=False)}'
            for version in LATER_SPECIALS
        ]
    FIXTURE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
