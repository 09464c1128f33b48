"""Long texts are stored once, read back whole, and freed when nothing uses them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
from cachetools import LRUCache
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import Text, delete, event, select, type_coerce, update

from redraft import Client, Job, RedraftError
from redraft.jobs import files
from redraft.jobs.submission import store_file
from redraft.schemas import exact_json, tables
from redraft.schemas.moves import Stage
from redraft.settings import Settings
from redraft.store import batches, blobs, finished, first_drafts, job_control, job_lists, results, retention
from redraft.store.database import Database
from redraft.store.packer import LONG_CHARS
from redraft.testing import ToolUse
from tests.helpers import SHORT, write, write_jobs
from tests.services import until, waits_for_a_lock
from tests.store.test_store import add
from tests.tasks.test_sources import site  # noqa: F401 (a fixture)
from tests.toolbox import close_account


def long(word):
    return f"{word} é\n" * LONG_CHARS


BOOK, PAGE, WORDY = long("book"), long("page"), long("wordy").strip()


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """It would stand in for a blob that was wrongly deleted."""
    monkeypatch.setattr(blobs, "_cache", LRUCache(0, getsizeof=len))


def stored_blobs(db):
    with db.read() as connection:
        return sorted(content.decode() for content in connection.scalars(select(tables.blobs.c.content)))


def row_lengths(db):
    columns = (tables.jobs.c.spec, tables.jobs.c.history, tables.steps.c.body)
    with db.read() as connection:
        return [len(text) for c in columns for text in connection.scalars(select(type_coerce(c, Text)))]


def longest_row(db):
    return max(row_lengths(db))


def prune(db, *, jobs_too):
    return retention.prune(db, -1, jobs_too=jobs_too)


def test_sources_and_replies_are_stored_once_and_pruned_when_nothing_uses_them(db, serve, solve, site):  # noqa: F811
    server = serve([WORDY, "Hi"], reflection=long("thought"))
    sources = {"book": {"text": BOOK}, "page": {"url": site((200, {}, PAGE.encode())).url}}
    result = solve(check=SHORT, sources=sources, model="openai:scripted")

    calls = [step for step in results.trace(db, result.job_id) if step.prompt]
    assert (result.answer, calls[0].reply) == ("Hi", WORDY)
    assert [step.prompt.user in call.prompt for step, call in zip(calls, server.calls, strict=True)] == [True] * 3
    assert all(BOOK in step.prompt.user and PAGE in step.prompt.user for step in calls)
    assert ["".join(stored_blobs(db)).count(text) for text in (BOOK, PAGE, WORDY)] == [1, 1, 1]
    assert longest_row(db) < LONG_CHARS

    before, everything = results.get(db, result.job_id), stored_blobs(db)
    prune(db, jobs_too=False)
    assert results.get(db, result.job_id) == before
    assert {BOOK, PAGE, WORDY} <= set(stored_blobs(db)) < set(everything)
    assert prune(db, jobs_too=True).files == 0
    assert stored_blobs(db) == []


def test_results_reports_lists_and_retries_see_long_texts(db, serve, solve):
    serve([WORDY], reflection="Shorter.")
    task, row = long("task"), {"text": BOOK}
    result = solve(
        task, check=SHORT, max_attempts=1, row=row, sources={"page": {"text": PAGE}}, model="openai:scripted"
    )
    [listed] = results.of_batch(db, batches.find(db, result.batch))
    assert [(each.answer, each.row) for each in (result, listed)] == [(WORDY, row)] * 2
    [job] = finished.read(db, tables.jobs.c.id == result.job_id).jobs
    assert (job.history.best.answer.text, job.spec["row"]) == (WORDY, row)
    found = {word: job_lists.page(db, job_lists.Filter(search=word)).lines for word in ("PAGE é", "blobs")}
    assert ([line.spec["task"] for line in found["PAGE é"]], found["blobs"]) == ([task], [])

    job_control.retry(db, tables.jobs.c.id == result.job_id, {})
    retried = results.get(db, result.job_id)
    assert (retried.job.sources["page"].text, retried.history.saved.answer.text) == (PAGE, WORDY)
    assert longest_row(db) < LONG_CHARS


def test_a_key_is_held_to_the_whole_of_a_long_source(db, serve):
    serve(["Hi"])
    job = Job(task="t", check=SHORT, sources={"book": {"text": BOOK}}, model="openai:scripted")
    with Client() as client:
        assert client.submit(job, key="k") == client.submit(job, key="k")
        with pytest.raises(RedraftError, match="differs in sources"):
            client.submit(Job(**job.model_dump() | {"sources": {"book": {"text": BOOK + "."}}}), key="k")


def test_a_long_result_outlasts_the_trace_while_its_job_names_it(db, serve, solve):
    serve([ToolUse("close_account"), "Hi"])
    result = solve(check=SHORT, tools="close_account", approved="close_account")
    prune(db, jobs_too=False)
    [name] = results.get(db, result.job_id).history.agent.conversation.long_results
    assert blobs.load(db, name).decode() == close_account()


def test_a_shared_first_draft_keeps_its_blobs_when_its_twin_is_pruned(db, serve):
    serve([WORDY])
    fields = {"id": "a", "task": "t", "check": SHORT, "model": "openai:scripted"}
    with Client() as client:
        client.submit(Job(**fields, max_attempts=1), batch="drafts").wait(120)
    [heir] = add(db, batch="arm", **fields)
    first_drafts.share(db, batches.find(db, "drafts"), batches.find(db, "arm"))
    assert prune(db, jobs_too=True).jobs == 1
    assert [step.reply for step in results.trace(db, heir) if step.stage == Stage.ACT] == [WORDY]


def test_a_files_jobs_share_one_copy_of_their_source_in_memory_and_in_the_database(db):
    write(".", {"book.txt": BOOK})
    for limit in (5, 6):
        job = {"check": SHORT | {"max_chars": limit}, "sources": {"book": {"file": "book.txt"}}}
        write_jobs(*({"task": f"Row {n}"} | job for n in range(20)))
        file = files.load(Settings.load(), db, Path("jobs.jsonl"))
        assert len({id(job.spec["sources"]["book"]["text"]) for job in list(file.jobs)}) == 1
        store_file(db, batch := batches.named(db, "b", "group"), file)
        jobs = [results.get(db, result.job_id).job for result in results.of_batch(db, batch)]
        assert [(job.sources["book"].text, job.check[0].max_chars) for job in jobs] == [(BOOK, limit)] * 20
    assert stored_blobs(db) == [BOOK]


FIELDS = {f"field {n}": {"description": f'Say "yes" to number {n}', "maximum": 1.5} for n in range(200)}
SCHEMA = {"type": "schema", "schema": {"type": "object", "required": ["a"], "properties": FIELDS | {"a": {}}}}
RULES = "".join(f"Keep to rule {n}. " for n in range(1_000))
SHARED = {
    "a schema": {"check": SCHEMA},
    "a schema beside a row's own check": {"check": [SCHEMA, {"type": "text", "banned": ["{{ name }}"]}]},
    "a list": {"check": SHORT | {"max_chars": 10, "banned": [f"word{n}" for n in range(2_000)]}},
    "instructions": {"task": RULES + "Greet {{ name }}."},
    "short sources": {"sources": {f"page {n}": {"text": f"Page {n}. " * 400} for n in range(10)}},
}


def stored_bytes(db):
    return sum(row_lengths(db)) + sum(map(len, stored_blobs(db)))


@pytest.mark.parametrize("fields", SHARED.values(), ids=SHARED)
def test_what_rows_share_is_not_stored_again_for_each_job_or_prompt(db, serve, fields):
    server = serve(lambda call: '{"a": 1}' if call.attempt > 1 else '"far too long, and no object"')
    template = {"task": "Greet {{ name }}.", "check": SHORT | {"max_chars": 10}, "model": "openai:scripted"} | fields
    with Client() as client:
        client.run(**template, rows=[{"name": "Ada"}, {"name": "Bo"}], progress=False)
        before = stored_bytes(db)
        [result] = client.run(**template, rows=[{"name": "Cy"}], progress=False)
    assert (result.status, result.attempts) == ("passed", 2), result.detail
    assert stored_bytes(db) - before < len(exact_json.dumps(fields)) / 2

    prompts = [step.prompt for step in results.trace(db, result.job_id) if step.prompt]
    assert [prompt.user in call.prompt for prompt, call in zip(prompts, server.calls[-3:], strict=True)] == [True] * 3
    before = results.get(db, result.job_id)
    prune(db, jobs_too=False)
    assert results.get(db, result.job_id) == before


def test_a_task_of_two_middling_parts_is_not_copied_into_its_prompts(db, serve):
    serve(lambda call: "Hi" if call.attempt > 1 else "Far too long")
    rows = [{"letter": f"Letter {n}. " * 300} for n in range(2)]
    with Client() as client:
        client.run(RULES[:3_000] + "\n{{ letter }}", check=SHORT, rows=rows, model="openai:scripted", progress=False)
    with db.read() as connection:
        assert "Letter 1." not in "".join(connection.scalars(select(type_coerce(tables.steps.c.body, Text))))
    assert sum("Letter 1." in text for text in stored_blobs(db)) == 1


def test_a_task_is_not_stored_in_parts_that_end_inside_a_word(db):
    write_jobs(*({"task": f"{RULES}Look up order {n}", "check": SHORT} for n in (1, 10, 100)))
    store_file(db, batches.named(db, "b", "group"), files.load(Settings.load(), db, Path("jobs.jsonl")))
    assert len(job_lists.page(db, job_lists.Filter(search="order 10")).lines) == 2


def test_a_search_finds_what_is_stored_apart_and_a_retry_leaves_it_so(db, serve):
    serve(lambda call: "[]")
    fields = {"check": SCHEMA, "max_attempts": 1, "model": "openai:scripted", "progress": False}
    with Client() as client:
        *_, last = client.run(RULES + "{{ name }} is next.", rows=[{"name": "Ada"}, {"name": "Bo"}], **fields)
    for sought, count in {"rule 999. Bo is": 1, "Bo is next": 1, '"yes" to number 7': 2, "rule 998. Bo": 0}.items():
        assert len(job_lists.page(db, job_lists.Filter(search=sought)).lines) == count, sought
    before = stored_blobs(db)
    job_control.retry(db, tables.jobs.c.id == last.job_id, {})
    assert stored_blobs(db) == before
    assert results.get(db, last.job_id).job.check[0].options["schema"] == SCHEMA["schema"]


def test_a_baselines_tests_are_stored_outside_the_row_and_still_bind(db, serve, solve):
    cases = "import pytest, add\n@pytest.mark.parametrize('n', range(add.COUNT))\ndef test_it(n): assert n < add.MOST\n"
    write("shop", {"add.py": "COUNT, MOST = 300, 299\n", "test_add.py": cases})
    serve([f"add.py\n```\nCOUNT, MOST = {count}, 300\n```" for count in (299, 300)], reflection="All must run.")
    result = solve(workspace="shop", check="pytest")
    assert (result.status, result.attempts) == ("passed", 2)
    with db.read() as connection:
        assert len(connection.scalar(select(type_coerce(tables.jobs.c.history, Text)))) < LONG_CHARS


def test_a_blob_that_is_a_workspaces_file_too_stays_for_either(db):
    write("folder", {"book.txt": BOOK})
    [reader], [editor] = add(db, sources={"book": {"text": BOOK}}), add(db, workspace="folder")
    job_control.cancel(db, tables.jobs.c.id == reader)
    prune(db, jobs_too=True)
    assert stored_blobs(db) == [BOOK]

    add(db, sources={"book": {"text": BOOK}})
    job_control.cancel(db, tables.jobs.c.id == editor)
    with db.write() as connection:
        connection.execute(update(tables.workspaces).values(stored_at=0))
    assert (prune(db, jobs_too=True).files, stored_blobs(db)) == (0, [BOOK])


def test_pruning_spares_a_blob_that_a_submitter_has_just_found_to_be_there(postgres, exits, monkeypatch):
    """On SQLite the two cannot overlap."""
    monkeypatch.setenv("REDRAFT_DATABASE_URL", postgres.new_database())
    db = Database(Settings.load())
    exits.callback(db.close)
    add(db, sources={"book": {"text": BOOK}})
    with db.write() as connection:
        connection.execute(delete(tables.jobs))
    found, go_on = threading.Event(), threading.Event()

    @event.listens_for(db._engine, "after_cursor_execute")
    def hold_the_submitter(_connection, _cursor, statement, *_):
        if statement.startswith("SELECT redraft_blobs.digest") and not found.is_set():
            found.set()
            go_on.wait(60)

    with ThreadPoolExecutor() as pool:
        submitted = pool.submit(add, db, sources={"book": {"text": BOOK}})
        assert found.wait(60)
        pruned = pool.submit(prune, db, jobs_too=True)
        until(lambda: pruned.done() or waits_for_a_lock(db))
        go_on.set()
    pruned.result()
    assert results.get(db, *submitted.result()).job.sources["book"].text == BOOK


def test_a_missing_blob_is_named(db):
    [job_id] = add(db, sources={"book": {"text": BOOK}})
    with db.write() as connection:
        connection.execute(delete(tables.blobs))
    with pytest.raises(RedraftError, match=r"the blob \w{64} is missing"):
        results.get(db, job_id)


PIECES = (BOOK, PAGE, "\0", "\ud800", "blobs")
TEXTS = st.lists(st.integers(0, 4).map(lambda at: PIECES[at]), max_size=3).map("".join)
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, 1, Decimal("1.50")]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["a", "blobs", "sources", 1, None]), inner, max_size=3)
    ),
    max_leaves=5,
)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(VALUES, TEXTS, TEXTS, st.lists(st.integers(0, 60_000), min_size=1, max_size=3))
def test_any_document_is_read_as_it_was_given(db, value, user, quoted, cuts):
    prompt = {"user": user, "cache_at": cuts, "output_schema": value}
    [job_id], document = add(db), {"metadata": value, "check": [{"option": value}], "prompt": prompt}
    given = exact_json.dumps(document)
    its_row = tables.jobs.c.id == job_id
    with db.write() as connection, blobs.packing(db, connection) as pack:
        packed = pack.step(job_id, document, {"task": quoted}, {"b": BOOK, "shared": {"task": cuts[0]}})
        connection.execute(update(tables.jobs).where(its_row).values(spec=packed))
    with db.read() as connection:
        [row] = blobs.read(connection, select(tables.jobs.c.spec).where(its_row))
    assert (exact_json.dumps(row.spec), exact_json.dumps(document)) == (given, given)
