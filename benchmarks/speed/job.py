"""The job that every contender runs: a post whose first draft fails its check, and whose second passes."""

import re

MODEL = "claude-haiku-5-5"
CALLS = 3
MAX_CHARS = 280
BANNED = "guaranteed"

DRAFT = "A kettle that boils a litre in two minutes and switches itself off. Better mornings, guaranteed."
REFLECTION = '{"diagnosis": "The post uses a banned word.", "plan": "Leave the promise out."}'
ANSWER = "A kettle that boils a litre in two minutes and switches itself off. For better mornings."

CHECK = {"type": "text", "max_chars": MAX_CHARS, "banned": [BANNED]}


def task(number):
    return f"Write a post about product {number}, from this description. " + "It is a steel kettle of one litre. " * 12


def findings(answer):
    """What CHECK finds, for the contenders that have no checks of their own."""
    too_long = [f"The text is over {MAX_CHARS} characters."] if len(answer) > MAX_CHARS else []
    return too_long + [f"The banned word {word!r} is used." for word in re.findall(rf"\b{BANNED}\b", answer, re.I)]
