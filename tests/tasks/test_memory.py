"""What jobs leave for later jobs."""

import json

import pytest

from redraft import Client
from redraft.store import memories
from redraft.testing import Reply, ToolUse
from tests.helpers import SHORT, redraft, write_jobs
from tests.toolbox import made

LESSON = json.dumps({"diagnosis": "Slogans get cut at five letters.", "plan": "Use one word."})


@pytest.fixture(autouse=True)
def by_words(isolated, monkeypatch):
    monkeypatch.setenv("REDRAFT_EMBEDDINGS", "words")


def test_important_notes_reach_later_jobs_of_that_name_alone(serve, solve):
    notes = {"The warehouse closes on Mondays.": 7, "The warehouse is painted blue.": 6, "Invoices need a stamp.": 9}
    keeping = Reply(tools=[ToolUse("keep_note", {"text": text, "importance": n}) for text, n in notes.items()])
    server = serve([keeping, "ok", "ok", "ok", "ok"])
    solve(tools="add", memory="shop", check=SHORT)
    for memory in ("shop", "Shop", None):
        solve("When is the warehouse open?", memory=memory, check=SHORT)
    assert [[text for text in notes if text in call.prompt] for call in server.calls[2:]] == [
        [next(iter(notes))],
        [],
        [],
    ]
    assert made() == []


@pytest.mark.parametrize(("fix", "is_kept"), [("Go", True), ("Still too long", False)])
def test_a_lesson_is_kept_only_if_its_fix_passed(serve, solve, fix, is_kept):
    server = serve(["Much too long", fix, "Go"], reflection=LESSON)
    solve("Write a slogan for shoes.", memory="ads", check=SHORT, max_attempts=2)
    solve("Write a slogan for hats.", memory="ads", check=SHORT)
    assert ("Slogans get cut at five letters. What mended it: Use one word." in server.calls[-1].prompt) == is_kept


def test_a_lesson_quotes_the_finding_that_was_diagnosed(serve, solve):
    server = serve(["Best", "Best of all", "Go", "Go"], reflection=LESSON)
    for task in ("Write a slogan for shoes.", "Write a slogan for hats."):
        solve(task, memory="ads", check=[SHORT, {"type": "text", "banned": ["best"]}])
    assert "must not use" in server.calls[-1].prompt.partition("The check had said")[2].partition("\n")[0]


def test_rows_of_one_template_get_the_lessons_that_fit_their_source_and_finding(serve, solve, monkeypatch):
    monkeypatch.setenv("REDRAFT_EMBEDDINGS", "words")
    shops = {"Kestrel Hardware invoice for hinges": "Kestrel", "Bluebell Florist delivery of tulips": "Bluebell"}

    def named(call):
        return next((name for text, name in shops.items() if f"```\n{text}" in call.prompt), "nobody")

    server = serve(
        lambda call: "Too long" if call.attempt == 1 else "Hi", reflection=lambda call: f"Mind {named(call)}."
    )
    job = {"task": "Summarise the document.", "check": SHORT, "memory": "shops"}
    for text in shops:
        solve(**job, sources={"doc": {"text": text}})
    solve(**job, sources={"doc": {"text": "Bluebell Florist delivery of roses"}})
    assert ["Mind Bluebell." in (first := server.calls[-3].prompt), "Mind Kestrel." in first] == [True, False]


def test_a_lesson_is_not_learned_again_by_a_new_check(serve, db):
    serve(["Much too long", "Go"], reflection=LESSON)
    for max_chars in (5, 6):
        write_jobs({"task": "Write a slogan.", "memory": "ads", "check": SHORT | {"max_chars": max_chars}})
        assert redraft("run", "jobs.jsonl").returncode == 0
    assert memories.counts(db) == {"ads": 1}


def test_a_correction_does_not_bring_a_forgotten_lesson_back(serve, solve, db):
    serve(["Much too long", "Go"], reflection=LESSON)
    result = solve(memory="ads", check=SHORT)
    assert memories.forget_all(db, "ads") == 1
    with Client() as client:
        client.get(result.job_id).correct("Run")
        assert client.get(result.job_id).wait(60).reason == "corrected"
    assert memories.counts(db) == {}
