"""The prompts to train on: the user's, or varied ones that are composed here."""

import json
import random
import sys
from pathlib import Path
from typing import Any

import topics

Prompt = dict[str, Any]  # a chat request's messages, and any tools

FILLERS = {
    "subject": topics.SUBJECTS,
    "other": topics.SUBJECTS,
    "goal": topics.GOALS,
    "character": topics.CHARACTERS,
    "place": topics.PLACES,
    "program": topics.PROGRAMS,
    "language": topics.LANGUAGES,
    "recipient": topics.RECIPIENTS,
    "purpose": topics.PURPOSES,
    "mood": topics.MOODS,
}
TEMPLATES = [
    "Explain {subject} in simple terms.",
    "Tell me about {subject}.",
    "What should everyone know about {subject}?",
    "Why do people care about {subject}?",
    "Give me a short history of {subject}.",
    "What are some common misconceptions about {subject}?",
    "List five interesting facts about {subject}.",
    "Write a paragraph about {subject}.",
    "Write a short essay on {subject}.",
    "Can you describe {subject} to a ten-year-old?",
    "How does our knowledge of {subject} affect everyday life?",
    "What is the connection between {subject} and {other}?",
    "What are the main debates about {subject}?",
    "I have a test on {subject} tomorrow. Summarize the key ideas.",
    "What do you think about {subject}?",
    "What is meant by {subject}? Give an example.",
    "What causes the biggest problems in {subject}, and why?",
    "Suggest some ideas for a project on {subject}.",
    "Write a poem about {subject}.",
    "How can I {goal}?",
    "I want to {goal}. Where do I start?",
    "Give me some tips to help me {goal}.",
    "What is the best way to {goal}?",
    "Make a step-by-step plan for me to {goal}.",
    "What mistakes should I avoid when I try to {goal}?",
    "I've been trying to {goal}, but it isn't working. Any advice?",
    "Should I {goal}? What are the pros and cons?",
    "Why is it so hard to {goal}?",
    "What do I need in order to {goal}?",
    "Hi! I'm feeling {mood} today because I'm about to {goal}.",
    "Hello, how are you? I've just been reading about {subject}.",
    "Write a short story about {character} in {place}.",
    "Tell me a story in which {character} wants to {goal}.",
    "Describe {place} as {character} would see it.",
    "Write a dialogue in which {character} talks about {subject}.",
    "Write a {language} function that {program}.",
    "Explain how to write a program that {program} in {language}.",
    "Write an email to {recipient} to {purpose}.",
    "Draft a friendly message to {recipient} about my plan to {goal}.",
    "Write the introduction of a blog post about {subject}.",
]
DRAWS = 50_000


def from_user(text: str) -> Prompt:
    return {"messages": [{"role": "user", "content": text}]}


def composed_prompts() -> list[Prompt]:
    """Thousands of distinct ones, always in the same order."""
    chance = random.Random(0)

    def draw() -> str:
        fillers = {slot: chance.choice(choices) for slot, choices in FILLERS.items()}
        return chance.choice(TEMPLATES).format(**fillers)

    return [from_user(text) for text in dict.fromkeys(draw() for _ in range(DRAWS))]


def read_json_line(line: str) -> Prompt:
    value = json.loads(line)
    if isinstance(value, dict) and isinstance(value.get("prompt"), str):
        return from_user(value["prompt"])
    if not isinstance(value, dict) or not isinstance(value.get("messages"), list):
        raise ValueError('it has neither "prompt" nor "messages"')
    # A data set's own answer gives way to the model's.
    messages = value["messages"]
    while messages and isinstance(messages[-1], dict) and messages[-1].get("role") == "assistant":
        messages.pop()
    return value


def read_prompts(path: Path) -> list[Prompt]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        sys.exit(f"error: {path} is not in UTF-8. Save it as that")
    if path.suffix.lower() == ".json":
        sys.exit(f"error: {path} must have one prompt on each line. If it has, call it .jsonl")
    read = read_json_line if path.suffix.lower() == ".jsonl" else from_user
    prompts = []
    for number, line in enumerate(lines, 1):
        try:
            prompts += [read(line)] if line.strip() else []
        except ValueError as error:
            sys.exit(f"error: line {number} of {path}: {error}")
    return prompts
