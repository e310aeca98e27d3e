"""The texts, chats and prompt that both sides are given."""

import random
from collections.abc import Iterator

from findings import Json

PROSE = (
    "The lighthouse keeper's daughter counted 1,250 steps between the harbour and the school, and "
    "she'd walk them twice a day, whatever the weather. In winter the ferry came only on Tuesdays. "
    "It brought flour, lamp oil and letters, and took away salted fish. Nobody on the island owned "
    "a clock that ran true, so they set their watches by the tide, which the almanac gave to the "
    "minute. When she was twelve she noticed that the almanac was wrong, and wrote to its editor."
)
TEXTS = {
    "prose": PROSE,
    "code": 'def mean(xs: list[float]) -> float:\n\t"""Averages."""\n    return sum(xs) / len(xs)\n'
    "\nfor (int i = 0; i < 0x7F; ++i) { a[i] += b->c; }  // camelCaseHTTPServer\r\n$HOME/.cache",
    "numbers": "3.14159 1234567890 1,000,000 2031-04-09 1e-5 -42 0007 ½ x² ٣٤٥ １２３",
    "scripts": "Größe naïve Ελληνικά русский язык العربية עברית हिन्दी ภาษาไทย "
    "中文分词，测试。カタカナとひらがな 한국어",
    "symbols": "🦉 👩🏽‍🚀 🇳🇴 → ∑ “quoted” — … ▁ \u00a0\u200b\ufeff\x7f \U0002a6a5",
    "accents": "caf\u00e9 cafe\u0301 \u212b \ufb01n I'M THEY'LL we'd've İstanbul ß",
    "spaces": "  two before,   three within \n\n\n \t tabs\t\tand" + " " * 37 + "after  ",
    "empty": "",
}

SYSTEM = {"role": "system", "content": "Answer in one sentence."}
QUESTION = {"role": "user", "content": "Will it rain in Tromsø?"}
ANSWER = {"role": "assistant", "content": "Most likely by the evening."}
FOLLOW_UP = {"role": "user", "content": "And the day after?"}
CITY = {"type": "string", "description": "The city's name"}
DAYS = {"type": "integer", "description": "How many days ahead"}
TOOL = {
    "type": "function",
    "function": {
        "name": "get_forecast",
        "description": "Looks up the weather",
        "parameters": {
            "type": "object",
            "properties": {"city": CITY, "days": DAYS},
            "required": ["city"],
        },
    },
}
CALL_ID = "call12345"  # Mistral's templates demand nine letters and digits
FUNCTION = {"name": "get_forecast", "arguments": {"city": "Harstad", "days": 2}}
CALL = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": CALL_ID, "type": "function", "function": FUNCTION}],
}
RESULT = {"role": "tool", "tool_call_id": CALL_ID, "name": "get_forecast", "content": "Sleet"}
THOUGHT = "The coast is wet at this time of year."
REASONED = ANSWER | {"reasoning_content": THOUGHT, "thinking": THOUGHT}

# As requests to /v1/chat/completions.
CHATS: dict[str, Json] = {
    "plain": {"messages": [QUESTION]},
    "system": {"messages": [SYSTEM, QUESTION]},
    "several turns": {"messages": [QUESTION, ANSWER, FOLLOW_UP]},
    "tools": {"messages": [QUESTION], "tools": [TOOL]},
    "a call and its result": {"messages": [QUESTION, CALL, RESULT], "tools": [TOOL]},
    "earlier reasoning": {"messages": [QUESTION, REASONED, FOLLOW_UP]},
    "reasoning on": {
        "messages": [QUESTION],
        "chat_template_kwargs": {"enable_thinking": True, "reasoning_effort": "high"},
    },
    "reasoning off": {"messages": [QUESTION], "chat_template_kwargs": {"enable_thinking": False}},
}


def texts_to_show(chat: Json) -> Iterator[str]:
    """A prompt that lacks one of these has lost a part of the chat."""
    for tool in chat.get("tools", []):
        yield tool["function"]["description"]
    for message in chat["messages"]:
        yield message["content"]
        for call in message.get("tool_calls", []):
            yield call["function"]["arguments"]["city"]


def make_prompt(encoded: list[list[int]], length: int) -> list[int]:
    """The texts' tokens, and then the same in a random order, which no model can copy."""
    tokens = [token for text in encoded for token in text]
    return (tokens + random.Random(0).choices(tokens, k=length))[:length]


def usual_prompt_length(config: Json) -> int:
    """Past the keys that a window or an indexer keeps, where that is affordable."""
    reaches = [config.get(key) for key in ("sliding_window", "index_topk", "indexer_budget")]
    return 64 + max([256, *(each for each in reaches if isinstance(each, int) and each <= 2048)])
