"""The report's figures, for batches that ran through the real loop and whose right figures are known."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import update

from redraft import Client, Job
from redraft.cli import report as command
from redraft.jobs import files, submission
from redraft.jobs.builder import JobBuilder
from redraft.report.builder import build
from redraft.schemas.errors import InputError
from redraft.schemas.tables import jobs
from redraft.settings import Settings
from redraft.store import batches, intake, job_control, job_files, retention
from redraft.store.database import Database
from redraft.testing import Error, Reply, ScriptedServer, ToolUse
from tests import toolbox  # noqa: F401
from tests.helpers import BUGGY, FIX_THE_SHOP, FIXED, SHOP, SHORT, json_lines, redraft, whole, write, write_jobs
from tests.services import until

SMALL, LARGE, JUDGE, UNPRICED = (f"anthropic:scripted-{name}" for name in ("small", "large", "judge", "unpriced"))
# Every reply has 1,000 tokens in and 100 out, so a call costs $0.002 on SMALL and $0.01 on LARGE.
USAGE = {"input_tokens": 600, "cache_read_tokens": 300, "cache_write_tokens": 100, "output_tokens": 100}
PRICES = {
    model: {"input": price, "cache_read": price, "cache_write": price, "output": 10 * price}
    for model, price in {SMALL: 1, LARGE: 5, JUDGE: 0.5}.items()
}
SIX, SEVEN, EIGHT = "x" * 6, "x" * 7, "x" * 8

# Each job's replies and fields. The comment gives the calls that it pays for, reflections included.
KNOWN = {
    "at-once": (["42"], {"row": {"expected": "42"}}),  # 1
    "wrong-pass": (["41"], {"row": {"expected": 42}}),  # 1
    "hiccup": ([Error(529, "busy", retry_after=0)] * 2 + ["42"], {}),  # 1
    "second": ([SIX, "42"], {"row": {"Expected": "42.0"}}),  # 3
    "spoilt": ([SEVEN, "42"], {"row": {"expected": SEVEN}}),  # 3
    "retried": ([SIX, "42"], {"max_attempts": 1, "row": {"expected": "42"}}),  # 3
    "ladder": ([SIX, "42"], {"model": [SMALL, LARGE]}),  # 1, and 2 on LARGE
    "resampled": ([SIX, "42"], {"reflect": "resample"}),  # 2
    "third": ([SIX, SEVEN, "42"], {}),  # 5
    "never": ([SIX, SEVEN, EIGHT], {"row": {"expected": "42"}}),  # 5
    "stuck": ([SIX, SIX], {}),  # 3
    "rejected": ([SIX, Error(400, "no")], {"row": {"expected": "42"}}),  # 2
    "already": ([], {"draft": "42", "row": {"expected": "42"}}),  # 0
}
ADVISORY = {"type": "judge", "rubric": "Clear.", "model": JUDGE, "min_scores": {"clarity": 9}, "advisory": True}
SCORES = {SIX: 4, SEVEN: 9, "fine": 7}
OTHER = {
    "better": ([SIX, "fine"], {"check": [SHORT, ADVISORY]}),
    "worse": ([SEVEN, "fine"], {"check": [SHORT, ADVISORY]}),
    "same": (["fine"], {"check": [SHORT, ADVISORY]}),
    "unpriced": (["42"], {"model": UNPRICED}),
    "cheat": (
        [whole("tests/test_total.py", "pass\n")],
        {"workspace": "shop", "check": {"type": "text", "required": ["mended"]}, "max_attempts": 1},
    ),
}


def job(name, **fields):
    return Job(id=name, task=f"This is job {name}.", **{"check": SHORT, "model": SMALL, **fields})


def run_all():
    lines = {name: iter(replies) for name, (replies, _) in (KNOWN | OTHER).items()}

    def script(call):
        if call.stage == "judge":
            score = next(score for answer, score in SCORES.items() if f"\n{answer}\n" in call.prompt)
            return Reply(json.dumps({"approved": True, "scores": {"clarity": score}}), **USAGE)
        line = next(lines[re.search(r"This is job ([\w-]+)", call.prompt)[1]])
        return line if isinstance(line, Error) else Reply(line, **USAGE)

    with ScriptedServer(script, reflection=Reply("It is too long.", **USAGE)), Client() as client:
        for batch, listed in {"known": KNOWN, "other": OTHER}.items():
            list(client.map((job(name, **fields) for name, (_, fields) in listed.items()), batch=batch))
        with closing(Database(Settings.load())) as db:
            job_control.retry(db, jobs.c.name == "retried", {})
            client.resume("known")
            [*client.map([job("retried", **KNOWN["retried"][1])], batch="known")]


@pytest.fixture(scope="module")
def stored(request, tmp_path_factory):
    """A database of each kind with the two batches in it, and in `known` a cancelled job and an unfinished one."""
    made = {}

    def stored(kind):
        if kind not in made:
            file = tmp_path_factory.mktemp("report") / "redraft.db"
            url = f"sqlite:///{file}" if kind == "sqlite" else request.getfixturevalue("postgres").new_database()
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("REDRAFT_DATABASE_URL", url)
                patch.setenv("REDRAFT_PRICES", json.dumps(PRICES))
                write("shop", SHOP)
                run_all()
                with closing(Database(Settings.load())) as db:
                    for name in ("cancelled", "unfinished"):
                        prepared = JobBuilder(Settings.load(), db, Path.cwd()).build(job(name))
                        intake.add(db, batches.find(db, "known"), [prepared])
                    job_control.cancel(db, jobs.c.name == "cancelled")
            made[kind] = url
        return made[kind]

    return stored


@pytest.fixture(params=["sqlite", "postgresql"])
def report(request, stored):
    with closing(Database(Settings.load(database_url=stored(request.param)))) as db:
        yield lambda name="known": build(db, name and batches.find(db, name))


@pytest.fixture
def copied(stored, monkeypatch):
    """The SQLite database, to change at will."""
    source = sqlite3.connect(stored("sqlite").removeprefix("sqlite:///"))
    with closing(source), closing(sqlite3.connect("copy.db")) as copy:
        source.backup(copy)
    monkeypatch.setenv("REDRAFT_DATABASE_URL", f"sqlite:///{Path('copy.db').resolve()}")
    with closing(Database(Settings.load())) as db:
        yield db


def pair(rate):
    return rate.count, rate.of


def test_each_job_is_counted_once_and_one_that_passed_at_the_baseline_apart(report):
    counts = {"passed": 9, "already_passing": 1, "unresolved": 2, "failed": 1, "cancelled": 1, "unfinished": 1}
    figures = report().model_dump()
    assert {name: figures[name] for name in counts} == counts
    assert (figures["jobs"], figures["passed_first_try"], figures["retried"], figures["shortcuts"]) == (15, 3, 1, 0)
    assert figures["mean_attempts_when_passed"] == (3 * 1 + 5 * 2 + 3) / 9
    assert [tuple(stop.values()) for stop in figures["stops"]] == [
        ("cancelled", None, 1),
        ("failed", "invalid_request", 1),
        ("unresolved", "max_attempts", 1),
        ("unresolved", "repeated_error", 1),
    ]


def test_rates_keep_retried_jobs_and_those_that_failed_during_repair(report):
    figures = report()
    assert (figures.sample, pair(figures.first_try), pair(figures.final)) == (12, (3, 12), (9, 12))
    assert [(pair(a.passed), pair(a.passed_so_far)) for a in figures.attempts] == [
        ((3, 12), (3, 12)),
        ((5, 9), (8, 12)),
        ((1, 2), (9, 12)),
    ]


def test_a_new_model_or_a_fresh_draft_is_not_credited_to_reflection(report):
    figures = report()
    assert (pair(figures.repaired), pair(figures.repaired_by_reflection)) == ((6, 9), (4, 7))
    assert [pair(attempt.passed_by_new_model) for attempt in figures.attempts] == [(0, 0), (1, 1), (0, 0)]


def test_costs_by_attempt_and_by_model(report):
    figures = report()
    assert (figures.cost_usd, figures.cost_per_passed_usd) == pytest.approx((30 * 0.002 + 2 * 0.01, 0.08 / 9))
    second = 6 * 0.004 + 2 * 0.002 + 0.02
    assert [(a.cost_usd, a.mean_cost_usd, a.cost_per_passed_usd) for a in figures.attempts] == [
        pytest.approx((0.024, 0.002, 0.024 / 3)),
        pytest.approx((second, second / 9, second / 5)),
        pytest.approx((0.008, 0.004, 0.008)),
    ]
    assert figures.cost_per_repair_usd == pytest.approx((second + 0.008) / 6)
    assert [
        (m.model, pair(m.first_attempts), pair(m.later_attempts), m.calls, m.cost_usd, m.cost_per_passed_usd)
        for m in figures.models
    ] == [(SMALL, (3, 12), (5, 10), 33, 0.06, 0.0075), (LARGE, (0, 0), (1, 1), 2, 0.02, 0.02)]


def test_cached_tokens(report):
    tokens = {"input": 32_000, "output": 3_200, "cache_read": 9_600, "cache_write": 3_200, "cache_read_share": 0.3}
    assert report().tokens.model_dump() == tokens
    assert [model.tokens.cache_read for model in report().models] == [9_000, 600]


def test_findings_errors_and_stages(report):
    figures = report()
    [finding] = figures.findings
    assert (finding.check, finding.jobs, finding.passed) == ("text", 9, 6)
    assert "N characters" in finding.message
    assert [(e.kind, e.stage, e.count, e.jobs, e.commonest) for e in figures.errors] == [
        ("transient", "act", 2, 1, "scripted-small answered 529: busy"),
        ("job", "fix", 1, 1, "scripted-small answered 400: no"),
    ]
    # Each of the 22 answers is checked, and so are a draft and the retried job's saved answer.
    steps = {stage.stage: stage.steps for stage in figures.stages}
    assert [steps[stage] for stage in ("act", "check", "reflect", "fix")] == [15, 24, 10, 10]
    assert sum(stage.share for stage in figures.stages) == pytest.approx(1)


def test_accuracy_against_expected_values(report):
    accuracy = report().accuracy
    assert (pair(accuracy.first), pair(accuracy.final), pair(accuracy.wrong_passes)) == ((2, 7), (3, 7), (2, 5))
    assert (accuracy.mended, accuracy.broken) == (2, 1)


def test_judges_scores_for_first_drafts_and_final_answers(report):
    other = report("other")
    [scores] = other.judges
    assert (scores.criterion, scores.jobs, scores.better, scores.worse) == ("clarity", 3, 1, 1)
    assert (scores.first, scores.final) == pytest.approx(((4 + 9 + 7) / 3, 7))
    assert (other.shortcuts, other.accuracy) == (1, None)


def test_an_unknown_price_is_null_wherever_it_would_count(report):
    other = report("other")
    assert (other.cost_usd, other.cost_per_passed_usd, other.attempts[0].cost_usd) == (None, None, None)
    assert other.attempts[1].cost_usd == 2 * (0.004 + 0.001)
    assert {model.model: model.cost_usd for model in other.models} == {SMALL: 0.016, JUDGE: 0.005, UNPRICED: None}


def test_all_batches_together(report):
    both = report(None)
    assert (both.batch, both.jobs, both.passed, pair(both.first_try), both.cost_usd) == (None, 20, 13, (5, 17), None)
    assert both == report(None)


def test_pruning_keeps_the_rates_and_totals_and_says_what_is_gone(copied):
    known = batches.find(copied, "known")
    before, _ = build(copied, known), build(copied, None)
    with copied.write() as connection:
        connection.execute(update(jobs).where(jobs.c.name.in_(["third", "hiccup"])).values(finished_at=1))
    retention.prune(copied, 1, jobs_too=False)

    after = build(copied, known)
    kept = {"passed", "cost_usd", "tokens", "first_try", "final", "repaired_by_reflection", "findings", "accuracy"}
    assert after.model_dump(include=kept) == before.model_dump(include=kept)
    assert (after.pruned, build(copied, None).pruned, [error.kind for error in after.errors]) == (2, 2, ["job"])
    third = after.attempts[2]
    assert (third.cost_usd, third.mean_cost_usd, third.cost_per_passed_usd) == (None, 0.004, None)


def test_a_retried_job_whose_trace_was_pruned_is_still_no_first_try(copied):
    retention.prune(copied, 0, jobs_too=False)
    figures = build(copied, batches.find(copied, "known"))
    assert (pair(figures.first_try), pair(figures.final), figures.cost_per_repair_usd) == ((3, 12), (9, 12), None)
    assert (figures.stages, [model.cost_usd for model in figures.models]) == ([], [None, None])


def test_children_count_toward_their_parent_and_outlast_pruning_with_it(serve, db, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps(PRICES))
    delegate = Reply(tools=[ToolUse("writer", {"task": "Go."})], **USAGE)
    serve([delegate, Error(529, retry_after=0), Reply("mine", **USAGE), Reply("ours", **USAGE)])
    with Client() as client:
        client.submit(job("lead", agents={"writer": {"instructions": "Write.", "check": SHORT, "model": LARGE}})).wait(
            60
        )
    with db.write() as connection:
        connection.execute(update(jobs).where(jobs.c.root_id.is_not(None)).values(finished_at=1))
    assert retention.prune(db, 1, jobs_too=True) == retention.Pruned()

    figures = build(db, None)
    assert (figures.jobs, figures.passed_first_try, figures.cost_usd, figures.errors[0].jobs) == (1, 1, 0.014, 1)
    assert [(model.model, model.cost_usd) for model in figures.models] == [(SMALL, 0.004), (LARGE, 0.01)]
    assert figures.attempts[0].cost_usd is None
    assert retention.prune(db, 0, jobs_too=True).jobs == 2


def test_an_agent_that_never_answers_has_failed_its_first_try(serve, solve):
    serve(lambda _: ToolUse("add", {"a": 1}))
    assert solve(check=SHORT, tools="add", max_steps=2, row={"expected": "1"}).reason == "max_steps"
    with closing(Database(Settings.load())) as db:
        figures = build(db, None)
    assert (pair(figures.first_try), pair(figures.accuracy.final)) == ((0, 1), (0, 1))


def test_a_retry_after_no_answer_at_all_is_no_first_try(serve, db):
    serve(['{"give_up": "It is not there."}', "42"])
    with Client() as client:
        handle = client.submit(job("a", sources={"doc": {"text": "Some text."}}))
        assert handle.wait(60).reason == "gave_up"
        handle.retry()
        assert handle.wait(60).attempts == 2
    figures = build(db, None)
    assert (pair(figures.first_try), pair(figures.final), figures.retried) == ((0, 1), (1, 1), 1)
    assert figures.repaired_by_reflection.count == 0


def test_a_persons_note_is_not_credited_to_reflection(serve, db):
    serve([SIX, SEVEN, "42"])
    with Client() as client:
        (handle := client.submit(job("a", max_attempts=2))).wait(60)
        handle.retry("Say 42.")
        handle.wait(60)
    figures = build(db, None)
    assert (pair(figures.repaired), pair(figures.repaired_by_reflection)) == ((1, 1), (0, 1))


def test_a_correction_that_is_checked_again_leaves_the_models_rates_alone(serve, db):
    serve(["41"])
    with Client() as client:
        (handle := client.submit(job("a"), key="a")).wait(60)
        handle.correct("42")
        assert client.submit(job("a", check=SHORT | {"timeout": 9}), key="a").wait(60).answer == "42"
    figures = build(db, None)
    assert (pair(figures.first_try), figures.passed_on_recheck) == ((1, 1), 0)


def test_a_damaged_source_is_no_attempt_of_the_models(serve, solve, db):
    serve([])
    assert solve(check=SHORT, sources={"doc": b"%PDF-1.4 and no more"}).reason == "invalid_request"
    assert build(db, None).sample == 0


def test_what_broken_off_calls_may_have_cost_is_reported(serve, db, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps(PRICES))
    serve([Reply("4", stop_reason=None), "42"])
    with Client() as client:
        result = client.submit(job("a")).wait(60)
    assert build(db, None).unknown_usd == pytest.approx(float(result.unknown_usd)) != 0
    command.show_report(None, as_json=True, html=Path("report.html"))
    assert f"may have cost up to ${result.unknown_usd:.4f} more" in Path("report.html").read_text()


def test_a_reflection_that_gives_up_is_a_failed_repair_and_its_cost_counts(serve, db, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps(PRICES))
    serve(
        lambda call: Reply("42" if call.attempt > 1 else SIX, **USAGE),
        reflection=lambda call: Reply(
            json.dumps({"diagnosis": "Long.", "give_up": "job hard" in call.prompt}), **USAGE
        ),
    )
    with Client() as client:
        list(client.map([job("easy"), job("hard")]))
    figures = build(db, None)
    assert (pair(figures.repaired_by_reflection), figures.cost_per_repair_usd) == ((1, 2), 0.006)
    retention.prune(db, 0, jobs_too=False)
    assert pair(build(db, None).repaired_by_reflection) == (1, 2)


def test_an_answer_that_passes_only_a_loosened_check_is_no_repair(serve, db):
    def run(check):
        write_jobs(
            *({"id": name, "task": f"Be {name}.", "check": check, "max_attempts": 2} for name in ("same", "mended"))
        )
        batch = batches.named(db, "b", "nobody")
        submission.store_file(db, batch, files.load(Settings.load(), db, Path("jobs.jsonl")))
        with Client() as client:
            client.resume("b")
            until(lambda: batches.is_settled(db, batch))
        figures = build(db, batch)
        return pair(figures.final), pair(figures.repaired), pair(figures.attempts[1].passed), figures.passed_on_recheck

    serve(lambda call: "42" if call.attempt > 1 and "Be mended" in call.prompt else SIX)
    assert run(SHORT) == ((1, 2), (1, 2), (1, 2), 0)
    assert run(SHORT | {"max_chars": 50}) == ((2, 2), (1, 2), (1, 2), 1)
    retention.prune(db, 0, jobs_too=False)
    assert build(db, None).repaired.count == 0


def test_a_pruned_job_stays_so_after_a_retry_with_children_and_cannot_be_waited_for_once_deleted(serve, db):
    def script(call):
        return ToolUse("aide", {"task": "Go."}) if "Lead." in call.prompt and len(call.body["messages"]) == 1 else SIX

    serve(script)
    aide = {"instructions": "Help.", "check": SHORT | {"max_chars": 50}}
    with Client() as client:
        (handle := client.submit(Job(task="Lead.", check=SHORT, agents={"aide": aide}, max_attempts=1))).wait(60)
        retention.prune(db, 0, jobs_too=False)
        handle.retry()
        handle.wait(60)
        assert build(db, None).pruned == 1
        retention.prune(db, 0, jobs_too=True)
        with pytest.raises(InputError, match="no job"):
            handle.wait(60)


def test_a_slow_count_is_announced_on_standard_error(copied, monkeypatch, capsys):
    def slowly(*args):
        until(lambda: "Counting the jobs" in capsys.readouterr().err)
        return build(*args)

    command.show_report("known", as_json=False, html=None)
    assert not capsys.readouterr().err
    monkeypatch.setattr(command, "SILENT_SECONDS", 0)
    monkeypatch.setattr(command, "build", slowly)
    command.show_report("known", as_json=False, html=None)


def test_an_empty_batch_has_no_rates(db):
    for batch in (None, batches.named(db, "empty", "group")):
        figures = build(db, batch)
        assert (figures.jobs, figures.final.share, figures.mean_attempts_when_passed) == (0, None, None)
        assert [advice.kind for advice in figures.advice] == ["too_few"]


def test_the_command_prints_tables(copied):
    ran = redraft("report", "known")
    lines = [" ".join(line.split()) for line in ran.stdout.splitlines()]
    assert ran.returncode == 0
    assert lines[0] == "known: 15 jobs, 9 passed, 1 already passing, 2 unresolved, 1 failed, 1 cancelled, 1 unfinished."
    assert {
        "passed at the first try 3 of 12 25.0% 8.9% to 53.2%",
        "Cache: 9,600 tokens read (30.0% of input), 3,200 written.",
        "passed, but wrong 2 of 5 40.0% 11.8% to 76.9%",
    } <= set(lines)


def test_the_command_writes_json_and_a_page(copied):
    [figures] = json_lines(redraft("report", "--json", "--html", "report.html").stdout)
    assert figures == build(copied, None).model_dump()
    assert "scripted-large" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("file", "cause"), [("rows.html", "would overwrite"), ("shop", "needs a file"), ("no/r", "cannot")]
)
def test_a_page_is_not_written_over_an_input_or_a_folder(copied, file, cause):
    write(".", {"rows.html": "mine", "shop/a": ""})
    with job_files.adding(copied, batches.find(copied, "other"), Path("a.yaml"), [Path("rows.html").resolve()], []):
        pass
    with pytest.raises(InputError, match=cause):
        command.show_report("known", as_json=False, html=Path(file))
    assert Path("rows.html").read_text() == "mine"


def write_led_job(instructions, agents_check=SHORT, **fields):
    agents = {"writer": {"instructions": instructions, "check": agents_check}}
    write_jobs({"task": "Lead.", "check": SHORT, "agents": agents} | fields)


def test_a_job_whose_agents_have_changed_is_counted_from_there(serve, db):
    def run(instructions, check=SHORT):
        write_led_job(instructions, check=check)
        told = redraft("run", "jobs.jsonl", "--dry-run").stdout
        redraft("run", "jobs.jsonl")
        figures = build(db, None)
        return (
            "effects included" in told,
            pair(figures.first_try),
            pair(figures.repaired),
            figures.mean_attempts_when_passed,
        )

    serve(lambda call: "42" if call.stage == "fix" else "Hello")
    assert run("Write.") == (False, (1, 1), (0, 0), 1)
    assert run("Be kind.") == (True, (1, 1), (0, 0), 1)
    assert run("Be kind.", SHORT | {"max_chars": 2}) == (False, (0, 1), (1, 1), 2)
    retention.prune(db, 0, jobs_too=False)
    assert pair(build(db, None).models[0].first_attempts) == (0, 1)


def test_a_patch_for_a_file_that_has_changed_since_is_no_failed_first_try(serve, db, shop, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps(PRICES))
    serve(lambda _: Reply(whole("orders/total.py", FIXED), **USAGE))
    write_jobs(FIX_THE_SHOP | {"model": LARGE})
    redraft("run", "jobs.jsonl")
    before = build(db, None)
    write(shop, {"orders/total.py": f"# Totals.\n{BUGGY}"})
    redraft("run", "jobs.jsonl")
    after = build(db, None)
    assert (pair(after.first_try), after.attempts, after.cost_usd) == ((1, 1), before.attempts, 2 * before.cost_usd)


@pytest.mark.parametrize(("is_stuck", "first_try"), [((False, True, False), (0, 1)), ((True, False, False), (1, 1))])
def test_a_round_with_no_answer_counts_for_the_agents_that_it_had(serve, db, is_stuck, first_try):
    stuck = []
    serve(lambda _: ToolUse("keep_note", {"text": "Hm."}) if stuck[-1] else "42")
    rounds = zip(("run", "run", "retry"), ("Write.", "Rhyme.", "Rhyme."), is_stuck, strict=True)
    for verb, instructions, now in rounds:
        stuck.append(now)
        write_led_job(instructions, max_steps=2)
        redraft(verb, "jobs.jsonl")
    figures = build(db, None)
    assert (pair(figures.first_try), pair(figures.final)) == (first_try, (1, 1))


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_persons_answer_changes_no_rate_whatever_becomes_of_the_agents(serve, db, is_stuck):
    def run_with(instructions, check=SHORT):
        write_led_job(instructions, check, id="a", max_steps=2)
        redraft("run", "jobs.jsonl")
        figures = build(db, None)
        return pair(figures.first_try), pair(figures.final), figures.attempts

    replies = ["42"]
    serve(lambda _: replies[-1])
    run_with("Write.")
    replies.append(ToolUse("keep_note", {"text": "Hm."}) if is_stuck else "43")
    before = run_with("Rhyme.")
    Path("mine.txt").write_text("Hi")
    assert redraft("correct", "a", "--answer", "mine.txt").returncode == 0
    assert before[0] == (not is_stuck, 1)
    assert run_with("Rhyme.") == run_with("Rhyme.", SHORT | {"max_chars": 9}) == before
