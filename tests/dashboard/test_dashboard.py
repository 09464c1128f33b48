"""The dashboard over HTTP: its lists, its guard and its answers to bad input."""

import html
import json
import re
import socket
import threading
from contextlib import closing
from decimal import Decimal

import httpx2
import pytest
from sqlalchemy import update

from benchmarks import stored_jobs
from redraft import Client, Job
from redraft.cli import trace
from redraft.dashboard import diffs, listener, reports, visible_text
from redraft.report import lineage
from redraft.schemas import exact_json, tables, text
from redraft.schemas.errors import SetupError
from redraft.settings import Settings
from redraft.store import batches, budgets, job_lists, overview, results
from redraft.store.database import Database
from redraft.testing import Error, Reply, ToolUse
from tests.browser import dashboard
from tests.helpers import SHORT
from tests.services import until
from tests.toolbox import made

OURS = {"Sec-Fetch-Site": "same-origin"}


@pytest.fixture
def visit(exits):
    return lambda **options: exits.enter_context(httpx2.Client(base_url=exits.enter_context(dashboard(**options))))


@pytest.fixture
def paused(serve, solve):
    serve([Error(401, "invalid key")])
    assert solve(check=SHORT, model="openai:scripted").reason == "paused"


def text_of(page):
    return " ".join(html.unescape(re.sub("<.*?>", "", page.text, flags=re.DOTALL)).split())


def listed(web, path):
    """The names on a list of jobs, through all of its pages."""
    names = []
    while path:
        page = web.get(path).raise_for_status().text
        names += re.findall(r'<a href="/jobs/\w+">(.*?)</a>', page)
        path = (following := re.search(r'rel="next" href="(.*?)"', page)) and html.unescape(following[1])
    return names


def receipts(numbers):
    return [f"receipt-{number}" for number in sorted(numbers, reverse=True)]


def test_lists_filters_and_searches_miss_no_job_and_repeat_none(db, visit, monkeypatch):
    stored_jobs.fill(db, 120, queued=5)
    for number in range(overview.PAGE):
        batches.named(db, f"Small_{number}", "fleet")
    with db.write() as connection:
        # As when two files share a batch.
        connection.execute(update(tables.jobs).where(tables.jobs.c.position == 75).values(position=76))
    web = visit()
    monkeypatch.setattr(job_lists, "_SLICE", 7)
    ended = range(1, 121)

    assert sorted(listed(web, "/jobs")) == sorted(receipts(range(1, 126)))
    assert listed(web, "/jobs?status=queued&batch=1") == receipts(range(121, 126))
    unresolved = receipts(n for n in ended if n % 20 in (19, 0))
    assert listed(web, "/jobs?status=unresolved") == listed(web, "/jobs?reason=max_attempts") == unresolved
    assert sorted(listed(web, "/jobs?status=passed&repeated=1")) == sorted(
        receipts(n for n in ended if 8 < n % 20 < 19)
    )
    assert listed(web, "/jobs?batch=2") == listed(web, "/jobs?q=%25") == listed(web, "/jobs?q=Receipt_1") == []
    for in_every_spec in ("task", "check", "model", "plan", "null", "stop", "32768"):
        assert not job_lists.page(db, job_lists.Filter(search=in_every_spec)).lines
    assert listed(web, "/jobs?q=DOES+not+hold") == unresolved
    assert listed(web, "/jobs?q=stored/receipt-77") == ["receipt-77"]

    monkeypatch.setattr(job_lists, "SEARCH_SECONDS", 0)
    assert "Search further" in web.get("/jobs?q=receipt+18:").text
    assert listed(web, "/jobs?q=receipt+18:&status=unresolved") == receipts(range(19, 121, 20))

    # The oldest batch comes first, because it has work to do.
    first = text_of(web.get("/"))
    assert re.search(r"Batches stored 125 jobs .* 108 passed 12 unresolved 5 queued no worker .* Small_29 ", first)
    assert re.findall(r"Small_\d+", text_of(web.get("/?page=2"))) == ["Small_0"]
    assert re.findall(r"Small_\d+", text_of(web.get("/?q=small_7"))) == ["Small_7"]


def test_a_paused_batchs_jobs_are_waiting_as_status_says(db, monkeypatch):
    def names(after=None, **wanted):
        page = job_lists.page(db, job_lists.Filter(**wanted), after)
        assert {(line.status, line.reason) for line in page.lines} <= {("waiting", "paused")}
        return [line.name for line in page.lines] + (names(page.next_after, **wanted) if page.next_after else [])

    batch = stored_jobs.fill(db, 20, queued=5)
    with db.write() as connection:
        connection.execute(update(tables.batches).values(paused="no key"))
        backing_off = update(tables.jobs).values(status="waiting", reason="backoff")
        connection.execute(backing_off.where(tables.jobs.c.position == 25))
    monkeypatch.setattr(job_lists, "PAGE", 2)
    assert names(status="waiting") == names(reason="paused") == receipts(range(21, 26))
    assert names(status="waiting", batch_id=batch.id) == receipts(range(21, 26))
    assert names(status="queued") == names(reason="backoff") == names(status="waiting", batch_id=batch.id + 1) == []
    counts, progress = overview.one(db, batch.id).counts, batches.progress(db, batch)
    assert (counts["queued"], counts["waiting"]) == (progress.queued, progress.waiting) == (0, 5)


def test_an_answer_is_set_against_the_one_that_it_was_made_from(serve, solve, visit):
    serve(["alpha hello", "bravo", "alpha beta hello"])
    job_id = solve(check={"type": "text", "required": ["alpha", "beta"]}).job_id
    with closing(Database(Settings.load())) as db:
        stored, steps = results.get(db, job_id), results.trace(db, job_id)
    told = "\n".join(map(str, trace.render(stored, steps, full=False)))
    assert (told.count("-alpha hello"), "-bravo" in told, "From attempt 1" in told) == (2, False, True)
    page = visit().get(f"/jobs/{job_id}").text
    assert "bravo" not in page[page.index("From attempt 1, the best so far") :]

    redrafted = [step.model_copy(update={"stage": "act"}) if step.answer else step for step in steps]
    assert lineage.origins(None, redrafted) == {}


def test_a_slow_report_holds_up_no_page_and_is_counted_once(paused, visit, monkeypatch):
    may_end, builds, build = threading.Event(), [], reports.build
    monkeypatch.setattr(reports, "FEW_JOBS", 0)
    monkeypatch.setattr(reports, "build", lambda *args: (builds.append(args), may_end.wait(60), build(*args))[-1])
    web = visit()
    assert ["Counting the jobs" in web.get("/report").text for _ in range(2)] + [len(builds)] == [True, True, 1]
    may_end.set()
    until(lambda: "No rates yet" in (page := web.get("/report").text) and "from the last count" not in page)
    may_end.clear()
    assert re.search("No rates yet.* from the last count", text_of(web.get("/report")))
    may_end.set()


def test_resuming_takes_a_cap_that_can_hold_and_says_what_carries_the_batch_on(db, paused, visit):
    web, batch = visit(), batches.listing(db)[0]
    assert re.search(r"Approvals 1 .* is paused 1 job to go .*invalid key", text_of(web.get("/approvals")))
    for cap, cause in {"1,5": "such as 12.50", "-1": "from 0 to", "nan": "from 0 to"}.items():
        refused = web.post("/batches/1/resume", data={"max_usd": cap}, headers=OURS)
        assert (refused.status_code, cause.lower() in text_of(refused).lower()) == (400, True)
    assert batches.progress(db, batch).paused

    # The dashboard knows no price for the model, but the workers may.
    for typed, cap in {"$12.50": Decimal("12.50"), "": Decimal("12.50"), "inf": None}.items():
        page = web.post("/batches/1/resume", data={"max_usd": typed}, headers=OURS, follow_redirects=True)
        assert (budgets.cap_of(db, batch.id), batches.progress(db, batch).paused) == (cap, None)
    assert f"Resumed. No worker is running this batch. To carry it on: redraft wait {batch.name}" in text_of(page)


def test_unknown_costs_are_shown_apart_and_can_be_released(db, serve, visit, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps({"openai:scripted": {"input": 0, "output": 10}}))
    serve([Reply("He", stop_reason=None)])
    with Client() as client:
        client.set_budget("b", 0.022)
        job_id = client.submit(Job(task="t", check=SHORT, model="openai:scripted"), batch="b").wait(60).job_id
    web = visit()
    assert "and up to $0.0220 unknown" in text_of(web.get(f"/jobs/{job_id}"))
    assert re.search(r"up to \$0.0220 more is unknown.*Release \$0.0220", text_of(web.get("/approvals")))
    web.post("/batches/1/resume", data={"release_unknown": "yes"}, headers=OURS)
    assert "unknown" not in text_of(web.get("/"))


def test_only_our_own_pages_can_act(paused, visit):
    web = visit()
    own = str(web.base_url).rstrip("/")
    for headers in [
        {},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Origin": own},
        {"Host": "other.test", "Origin": "http://other.test", **OURS},
    ]:
        assert web.post("/batches/1/resume", headers=headers).status_code == 403
    assert web.get("/batches/1/resume").status_code == 405
    assert "is paused" in web.get("/approvals").text
    assert web.post("/batches/1/resume", headers={"Origin": own}).status_code == 303


def test_without_a_password_only_loopbacks_names_are_answered(visit):
    web = visit(flower="5555")
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:80", "[", "other.test/@localhost"):
        assert web.get("/", headers={"Host": host}).status_code in (400, 403)
    for host in ("localhost", "[::1]"):
        page = web.get("/", headers={"Host": f"{host}:1234"})
        assert ("No batches yet" in page.text, f'href="http://{host}:5555/tasks"' in page.text) == (True, True)


@pytest.mark.parametrize(
    "passwords", [{"flower_password": "sésame"}, {"flower_password": "other", "dashboard_password": "sésame"}]
)
def test_a_password_guards_all_but_the_health_check(visit, passwords):
    web = visit(**passwords)
    for path in ("/", "/report", "/static/live.js", "/nowhere"):
        logins = (None, ("redraft", "other"), ("admin", "sésame"))
        assert {web.get(path, auth=login).status_code for login in logins} == {401}
    assert web.get("/", auth=("redraft", "sésame"), headers={"Host": "fleet.test"}).status_code == 200
    assert web.post("/batches/1/resume", auth=("redraft", "sésame")).status_code == 403
    assert web.get("/healthcheck").text == "OK"


def test_it_says_why_it_cannot_listen():
    with pytest.raises(SetupError, match="REDRAFT_DASHBOARD_PASSWORD"):
        listener.listen(Settings.load(), "0.0.0.0", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SetupError, match="already in use"):
        listener.listen(Settings.load(), *taken.getsockname())


def test_bad_requests_are_told_their_cause(db, paused, visit):
    web, job = visit(), f"/jobs/{job_lists.page(db, job_lists.Filter()).lines[0].id}"
    for path, (status, cause) in {
        "/jobs?status=past": (400, "did you mean 'passed'"),
        "/jobs?after=gone": (400, "first page"),
        "/jobs?q=" + "x" * 201: (400, "200 characters"),
        "/jobs?q=%00%22%5C%ED%A0%80": (200, "No job matches"),
        "/?page=" + "9" * 30: (400, "is a number"),
        "/batches/²": (400, "is a number"),
        "/batches/7": (404, "no batch"),
        "/jobs/%00": (404, "no job"),
        f"{job}/steps/99": (404, "no step 99"),
    }.items():
        page = web.get(path)
        assert (path, page.status_code, cause in text_of(page)) == (path, status, True)
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "approval's id" in text_of(web.post(f"{job}/answer", data={"answer": "approved"}, headers=OURS))
    assert web.post(f"{job}/answer", data={"note": "x" * 100_000}, headers=OURS).status_code == 413


def test_a_long_answer_is_cut_on_the_jobs_page_and_whole_on_its_steps(serve, visit):
    answer = "\n".join(f"line {number}" for number in range(5_000))
    serve([answer, answer + "!"])
    with Client() as client:
        job_id = client.submit(Job(task="Count.", check=SHORT, model="openai:scripted", max_attempts=2)).wait(60).job_id
    web = visit()
    page = web.get(f"/jobs/{job_id}").text
    assert ("line 2500" in page, "characters left out" in page) == (False, True)
    assert answer in web.get(f"/jobs/{job_id}/steps/2").text


@pytest.mark.parametrize(
    "hidden", "\0\t\r\x7f\xa0\xad\u034f\u200b\u2028\u202e\u2800\u3164\ufe0f\U000e0041\ud800", ids=ascii
)
def test_arguments_are_shown_exactly(hidden):
    value = {"to": f"a{hidden}b", "text": '<i>"\\u200b"\n', "amounts": [Decimal("1.50"), "1.50"]}
    shown = visible_text.exact(value)
    assert text.visible(hidden) == ascii(hidden)[1:-1]
    assert (
        re.sub("<.*?>", "", " ".join(re.findall("<mark.*?</mark>", shown))).replace(" ", "") == json.dumps(hidden)[1:-1]
    )
    assert exact_json.dumps(exact_json.loads(html.unescape(re.sub("<.*?>", "", shown)))) == exact_json.dumps(value)


def test_a_diff_marks_words_and_takes_no_line_for_a_header():
    rows = diffs.between("keep\n-- a/note is old\n", "keep\n++ a/note is new\n")
    assert [(row.kind, [text for text, changed in row.pieces if changed]) for row in rows] == [
        ("same", []),
        ("removed", ["--", "old"]),
        ("added", ["++", "new"]),
    ]


def test_an_approval_in_advance_is_not_put_down_to_a_person(serve, solve, visit):
    serve([ToolUse("pay", {"amount": 3}), "paid"])
    shown = text_of(visit().get(f"/jobs/{solve(tools='pay', approved=['pay'], check=SHORT).job_id}"))
    assert (made(), "It was approved" in shown, "A person" in shown) == (["pay 3"], True, False)


def test_a_parents_page_shows_what_its_agents_gave_back(serve, solve, visit, db):
    serve([Reply(tools=[ToolUse("writer", {"task": "Go."}), ToolUse("writer", {})]), "kiwi", "done"])
    result = solve(check=SHORT, agents={"writer": {"instructions": "You write.", "check": SHORT}})
    [child], shown = results.children(db, result.job_id), text_of(visit().get(f"/jobs/{result.job_id}"))
    assert f"Child{child.job_id[:8]} Result kiwi" in shown
    assert (shown.count("Asks for"), "Arguments {} Result" in shown) == (1, True)


def test_a_question_to_a_person_shows_the_call_that_asked_it(serve, solve, visit):
    serve([], reflection=json.dumps({"diagnosis": "Unclear.", "command": "ask", "question": "Which?"}))
    result = solve(plan=[{"tool": "flaky", "args": {"how": "wrong"}}], check=SHORT)
    assert f"{result.usage.input_tokens} in," in text_of(visit().get(f"/jobs/{result.job_id}"))
