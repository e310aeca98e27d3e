"""The tasks of check_tool_calls.py."""

import json
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
TEXT = {"type": "string"}
NUMBER = {"type": "number"}
INTEGER = {"type": "integer"}


def tool(name: str, description: str, strict: bool = False, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function | ({"strict": True} if strict else {})}


WEATHER = tool("get_weather", "Gives the current weather in a city.", city=TEXT)
STRICT_WEATHER = tool("get_weather", "Gives the current weather in a city.", True, city=TEXT)
STOCK = tool("get_stock_price", "Gives the price of a share.", ticker=TEXT)
CLOCK = tool("get_time", "Gives the current time.")
CONVERT = tool(
    "convert_currency", "Converts an amount of money.", amount=NUMBER, source=TEXT, target=TEXT
)
LIGHT = tool("set_light", "Switches a room's light.", room=TEXT, on={"type": "boolean"})
EMAIL = tool("send_email", "Sends an email.", to=TEXT, subject=TEXT, body=TEXT)
AVERAGE = tool("average", "Averages numbers.", numbers={"type": "array", "items": NUMBER})
SHELL = tool("run_shell", "Runs a shell command.", command=TEXT)
WRITE = tool("write_file", "Writes a text file.", path=TEXT, content=TEXT)
TRANSLATE = tool("translate", "Translates a text.", text=TEXT, language={"enum": ["en", "fr"]})
CONTACT = tool(
    "add_contact",
    "Adds a person to the address book.",
    person={"type": "object", "properties": {"name": TEXT, "age": INTEGER}},
)


def user(text: str) -> Json:
    return {"role": "user", "content": text}


def system(text: str) -> Json:
    return {"role": "system", "content": text}


def called(name: str, *exchanges: tuple[Json, Json]) -> list[Json]:
    """A turn that calls one tool with each of the arguments, and then the results."""
    calls, results = [], []
    for index, (arguments, result) in enumerate(exchanges):
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls.append({"id": f"call_{index}", "type": "function", "function": function})
        content = json.dumps(result)
        results.append({"role": "tool", "tool_call_id": f"call_{index}", "content": content})
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


@dataclass
class Task:
    name: str
    tools: list[Json]
    question: str | list[Json]
    calls: list[str] = field(default_factory=list)  # the tools that a good reply calls
    answer: str = ""  # a part of a good reply's content
    tool_choice: str | Json = "auto"
    thinks: bool = False  # if the model can

    @property
    def messages(self) -> list[Json]:
        return [user(self.question)] if isinstance(self.question, str) else self.question


OSLO = "What is the weather in Oslo?"
OSLO_AND_LIMA = "What is the weather in Oslo and in Lima?"
IN_OSLO = ({"city": "Oslo"}, {"celsius": 17, "sky": "cloudy"})
IN_LIMA = ({"city": "Lima"}, {"celsius": 26, "sky": "clear"})
OSLO_ANSWERED = [
    user(OSLO),
    *called("get_weather", IN_OSLO),
    {"role": "assistant", "content": "It is 17 degrees and cloudy."},
]

TASKS = [
    Task("one call", [WEATHER], OSLO, ["get_weather"]),
    Task("one of three", [WEATHER, STOCK, CLOCK], "What does AAPL cost?", ["get_stock_price"]),
    Task("no arguments", [CLOCK], "What time is it?", ["get_time"]),
    Task("a number", [CONVERT], "Convert 12.5 EUR to JPY.", ["convert_currency"]),
    Task("a boolean", [LIGHT], "Turn off the kitchen light.", ["set_light"]),
    Task("an array", [AVERAGE], "Use the tool to average 3, 4.5 and -12.", ["average"]),
    Task("an object with a name", [CONTACT], "Add Ada, 36, to my contacts.", ["add_contact"]),
    Task("Unicode", [TRANSLATE], "Use the tool to translate 今日は晴れです to en.", ["translate"]),
    Task("quotes", [SHELL], 'Run this command: echo "a <b> {c}" | wc -c', ["run_shell"]),
    Task("line breaks", [WRITE], "Write a.txt with the lines red, green, blue.", ["write_file"]),
    Task("prose", [EMAIL], "Email bo@example.org that I will be late today.", ["send_email"]),
    Task("two calls", [WEATHER], OSLO_AND_LIMA, ["get_weather"] * 2),
    Task("three calls", [STOCK], "Get the prices of IBM, MSFT and NVDA.", ["get_stock_price"] * 3),
    Task(
        "two tools",
        [WEATHER, STOCK],
        "Get the weather in Rome, and the price of IBM.",
        ["get_weather", "get_stock_price"],
    ),
    Task("no call", [WEATHER], "Say hello in Spanish.", answer="ola"),
    Task("a system message", [WEATHER], [system("You plan trips."), user(OSLO)], ["get_weather"]),
    Task(
        "a system message, two tools",
        [LIGHT, CLOCK],
        [system("You run a smart home. Be brief."), user("Switch on the light in the hall.")],
        ["set_light"],
    ),
    Task("a result", [WEATHER], [user(OSLO), *called("get_weather", IN_OSLO)], answer="17"),
    Task(
        "two results",
        [WEATHER],
        [user(OSLO_AND_LIMA), *called("get_weather", IN_OSLO, IN_LIMA)],
        answer="26",
    ),
    Task("a second round", [WEATHER], [*OSLO_ANSWERED, user("And in Lima?")], ["get_weather"]),
    Task("required", [WEATHER], "I am off to Oslo.", ["get_weather"], tool_choice="required"),
    Task(
        "named",
        [WEATHER, STOCK],
        "How is IBM doing?",
        ["get_stock_price"],
        tool_choice={"type": "function", "function": {"name": "get_stock_price"}},
    ),
    Task("strict", [STRICT_WEATHER], OSLO, ["get_weather"]),
    Task("after reasoning", [STOCK], "What does MSFT cost?", ["get_stock_price"], thinks=True),
    Task("two after reasoning", [WEATHER], OSLO_AND_LIMA, ["get_weather"] * 2, thinks=True),
    Task(
        "required after reasoning",
        [LIGHT],
        "It is dark in the attic.",
        ["set_light"],
        tool_choice="required",
        thinks=True,
    ),
]


@dataclass
class Question:
    text: str
    answer: str  # a part of a good one
    budget: int = 400  # of tokens for reasoning


QUESTIONS = [
    Question("What is 17 + 25?", "42"),
    Question("What is the capital of Australia?", "Canberra"),
    Question("How many minutes are there in three hours?", "180"),
    Question("What is the next prime after 23?", "29"),
    Question("Which day comes two days after Friday?", "Sunday"),
    Question("Ann is taller than Bo, and Bo is taller than Cy. Who is shortest?", "Cy"),
    Question("What does len('tandem') give in Python?", "6"),
    Question("Was ist die Hauptstadt von Österreich?", "Wien"),
    Question("What is 15% of 200?", "30", budget=40),
    Question("What is 12 times 12?", "144", budget=5),
]
