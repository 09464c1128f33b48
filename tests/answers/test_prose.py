"""What small models copy from a prompt into a text answer."""

import json

import pytest

from redraft.answers.prose import PROMPTS_WORDS
from redraft.answers.reflections import EXAMPLE_DIAGNOSIS, EXAMPLE_PLAN
from tests.helpers import redraft

ACME = {"type": "text", "required": "Acme"}
FENCED = "```\nFrom Acme.\n```"


@pytest.mark.parametrize(
    ("reply", "job", "answer"),
    [
        (FENCED, {"draft": "From us."}, "From Acme."),
        ("```\nFrom Acme.\n", {"draft": "From us."}, "From Acme."),
        ("```text\nFrom Acme.\n```", {"draft": "From us.", "system": "For the defence."}, "From Acme."),
        (FENCED, {}, FENCED),
        (FENCED, {"draft": "```\nFrom us.\n```"}, FENCED),
        (FENCED, {"draft": "From us.", "system": "Use a code block."}, FENCED),
        (FENCED, {"draft": "From Acme.", "check": lambda text: None if "`" in text else "Fence it."}, FENCED),
        (f"{FENCED}\nAnd:\n{FENCED}", {"draft": "From us."}, f"{FENCED}\nAnd:\n{FENCED}"),
    ],
)
def test_the_prompts_fence_is_no_part_of_a_corrected_text(serve, solve, reply, job, answer):
    serve([reply])
    assert solve(**{"check": ACME} | job).answer == answer


def test_a_reply_does_not_pass_by_repeating_its_finding(serve, solve):
    server = serve(["Thanks.", 'Thanks.\n- The text must contain "Acme" exactly.', "Thanks from Acme."])
    assert solve(check=ACME).answer == "Thanks from Acme."
    assert [words for words in PROMPTS_WORDS if words not in server.calls[2].prompt] == []


def test_those_words_may_come_from_a_source(serve, solve):
    serve([said := "Reply with the text alone, says Acme."])
    assert solve(check=ACME, sources={"log": {"text": said}}).answer == said


def test_a_copy_of_the_example_is_no_diagnosis_and_no_lesson(serve, solve):
    copied = json.dumps({"diagnosis": EXAMPLE_DIAGNOSIS, "plan": EXAMPLE_PLAN})
    server = serve(["Thanks.", "From Acme, " * 99, "From Acme."], reflection=copied)
    assert solve(check=ACME | {"max_chars": 99}, memory="posts").status == "passed"
    assert "Diagnosis and plan" not in server.calls[2].prompt
    assert "Attempt 1: " in server.calls[4].prompt
    assert " -> " not in server.calls[4].prompt
    assert not redraft("memory", "--json").stdout
