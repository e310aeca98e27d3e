"""Composes varied chat prompts, so that training needs no data set."""

import random

from medusa import topics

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


def compose() -> list[str]:
    """Thousands of distinct prompts, always in the same order."""
    chance = random.Random(0)

    def draw() -> str:
        fillers = {slot: chance.choice(choices) for slot, choices in FILLERS.items()}
        return chance.choice(TEMPLATES).format(**fillers)

    return list(dict.fromkeys(draw() for _ in range(DRAWS)))
