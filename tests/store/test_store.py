"""The store's transitions, on SQLite and on PostgreSQL."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import current_thread

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import event, func, select, text, update

from redraft import Job, RedraftError
from redraft.jobs.builder import JobBuilder
from redraft.schemas import tables
from redraft.schemas.history import History
from redraft.schemas.moves import Backoff, End, Pause, Run, Stage
from redraft.schemas.result import Status
from redraft.settings import Settings
from redraft.store import (
    admission,
    batches,
    claims,
    families,
    intake,
    job_control,
    migrate,
    rescue,
    results,
    states,
    worker_groups,
)
from redraft.store.database import Database
from tests.helpers import FIX_THE_SHOP, SHORT, Gate, write
from tests.services import until, waits_for_a_lock

PASSED = End(Status.PASSED, None, "")


def group(db, name="group", model=1, control=1):
    """A window of two jobs for each model slot."""
    worker_groups.announce(db, name, name, {"model": model, "control": control}, [], 600)


def add(db, count=1, batch="b", **fields):
    prepared = JobBuilder(Settings.load(), db, Path.cwd()).build(Job(**{"task": "t", "check": SHORT, **fields}))
    return intake.add(db, batches.named(db, batch, "group"), [prepared] * count)


def admit(db):
    return admission.admit(db, "group")


def claim(db, message, lease=600):
    return next(iter(claims.claim(db, [message], worker="w", group="group", lease=lease)), None)


def outcome(held, move, **fields):
    return claims.Outcome(move, History(), held.blank_step().model_copy(update=fields))


def save(db, held, move):
    """Save a step and let its job go. Returns the messages that are then due."""
    saving = claims.Save(held, [outcome(held, move)])
    return [saving.due] if claims.save(db, [saving]) == [True] and saving.due else []


def let_time_pass(db, seconds):
    jobs = tables.jobs.c
    with db.write() as connection:
        connection.execute(update(tables.jobs).values(due_at=jobs.due_at - seconds, sent_at=jobs.sent_at - seconds))


def at_once(function, times=6):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(lambda _: function(), range(times)))


@pytest.fixture
def message(db):
    group(db)
    add(db)
    [message] = admit(db)
    return message


def triggers(connection):
    query = {
        "sqlite": "SELECT sql FROM sqlite_master WHERE type = 'trigger'",
        "postgresql": "SELECT pg_get_triggerdef(t.oid) || prosrc FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid "
        "WHERE NOT tgisinternal",
    }
    return connection.scalars(text(query[connection.dialect.name])).all()


def partial_indexes(connection):
    query = {
        "sqlite": "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql LIKE '% WHERE %' ORDER BY 1",
        "postgresql": "SELECT indexdef FROM pg_indexes WHERE indexdef LIKE '%redraft% WHERE %' ORDER BY 1",
    }
    return connection.scalars(text(query[connection.dialect.name])).all()


def test_the_migrations_give_what_a_new_database_has(db):
    with db.write() as connection:
        [created], indexes = triggers(connection), partial_indexes(connection)
        tables.metadata.drop_all(connection)
        connection.execute(text(f"DROP TABLE {migrate.VERSION_TABLE}"))
        if connection.dialect.name == "postgresql":
            connection.execute(text("DROP FUNCTION redraft_note_amendment"))
        migrate.upgrade(connection)
        assert (triggers(connection), partial_indexes(connection), len(indexes)) == ([created], indexes, 3)
        context = MigrationContext.configure(connection, opts={"version_table": migrate.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
    assert ScriptDirectory(str(migrate.SCRIPTS)).get_current_head() == migrate.HEAD


def test_many_can_open_an_empty_database_at_once(either_database):
    def identity():
        with closing(Database(Settings.load())) as db:
            return db.identity

    assert len(set(at_once(identity))) == 1


def test_a_database_from_a_newer_version_is_refused(db):
    with db.write() as connection:
        connection.execute(text("UPDATE redraft_version SET version_num = '9999'"))
    with pytest.raises(RedraftError, match="format 9999"):
        Database(Settings.load())


def test_of_duplicate_messages_one_is_claimed(db, message):
    [held] = filter(None, at_once(lambda: claim(db, message)))
    save(db, held, Run(Stage.ACT))
    assert claim(db, message) is None


def test_a_worker_whose_step_was_given_to_another_writes_nothing(db, message):
    frozen = claim(db, message, lease=-1)
    [again] = rescue.rescue(db, "group")
    current = claim(db, again)
    assert claims.still_held(db, [frozen, current]) == {current.token}
    assert save(db, frozen, PASSED) == []
    assert results.trace(db, message.job_id) == []
    assert results.get(db, message.job_id).result.status == "running"


def test_a_renewed_lease_is_not_rescued(db, message):
    claims.renew(db, [claim(db, message, lease=-1)], 600)
    assert rescue.rescue(db, "group") == []


def test_a_step_that_keeps_losing_its_lease_ends_crashed(db, message):
    for _ in range(states.MAX_LOST_LEASES):
        assert claim(db, message, lease=-1)
        rescue.rescue(db, "group")
    assert results.get(db, message.job_id).result.reason == "crashed"


def test_so_does_one_whose_batch_is_adopted_again_and_again(db, message):
    batch = batches.find(db, "b")
    with db.write() as connection:
        connection.execute(update(tables.jobs).values(lost_leases=states.MAX_LOST_LEASES - 1))
    assert claim(db, message, lease=-1)
    worker_groups.leave(db, "group")
    assert batches.adopt(db, batch.id, "other")
    rescue.rescue(db, "other")
    assert results.get(db, message.job_id).result.reason == "crashed"


def test_a_lost_message_is_sent_again_by_one_rescuer_at_doubling_intervals(db, message):
    let_time_pass(db, 4)
    assert [resent for found in at_once(lambda: rescue.rescue(db, "group")) for resent in found] == [message]
    with db.read() as connection:
        assert connection.scalar(select(tables.jobs.c.due_at - tables.jobs.c.sent_at)) == pytest.approx(6, abs=0.01)


def test_a_message_behind_busy_workers_is_not_sent_again(db):
    group(db)
    add(db, 2)
    first, second = admit(db)
    held = claim(db, first)
    let_time_pass(db, 100)
    assert rescue.rescue(db, "group") == []
    save(db, held, PASSED)
    assert rescue.rescue(db, "group") == [second]


def test_a_sweep_looks_at_each_admitted_job_a_bounded_number_of_times():
    looks = Counter()

    class Row:
        def __init__(self, token):
            self.values = {"token": token, "queue": "model", "status": "running", "sent_at": 0, "due": not token}

        def __getattr__(self, name):
            looks[self] += 1
            return self.values[name]

    admitted = [Row(token) for token in [None, "held"] * 200]
    assert [len(list(rescue._overdue(admitted, Counter(model=slots)))) for slots in (200, 201)] == [0, 200]
    assert max(looks.values()) < 30


def test_a_job_in_backoff_keeps_its_place_and_wakes_when_due(db):
    group(db)
    add(db, 3)
    for message in admit(db):
        save(db, claim(db, message), Backoff(Stage.ACT, 100, "busy"))
    assert admit(db) == rescue.rescue(db, "group") == []
    let_time_pass(db, 101)
    assert [message.stage for message in rescue.rescue(db, "group")] == ["act", "act"]


@pytest.mark.parametrize("stage", [Stage.ACT, Stage.CHECK])
def test_a_paused_batch_stays_settled_when_a_backoff_ends(db, stage):
    group(db)
    add(db, 2)
    waits, pauses = (claim(db, message) for message in admit(db))
    save(db, waits, Backoff(stage, 100, "busy"))
    save(db, pauses, Pause(Stage.ACT, "no key"))
    let_time_pass(db, 101)
    batch = batches.find(db, "b")
    assert (rescue.rescue(db, "group"), admit(db), batches.is_settled(db, batch)) == ([], [], True)
    assert [result.reason for result in results.of_batch(db, batch)] == ["paused"] * 2
    batches.resume(db, batch)
    assert [message.stage for message in admit(db)] == [stage, Stage.ACT]


@pytest.mark.parametrize("start", [admit, lambda db: rescue.rescue(db, "group")], ids=["admission", "rescue"])
@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
def test_a_batch_that_pauses_while_a_job_is_being_sent_is_not_yet_settled(db, start):
    group(db)
    add(db, 3)
    other, pauses = (claim(db, message) for message in admit(db))
    save(db, other, PASSED if start is admit else Backoff(Stage.ACT, 0, "busy"))
    gate = Gate(None)
    event.listen(db._engine, "commit", lambda _: current_thread().name == "slow_0" and gate(None))

    with ThreadPoolExecutor(2, "slow") as pool:
        sending = pool.submit(start, db)
        gate.wait_for_caller()
        pausing = pool.submit(save, db, pauses, Pause(Stage.ACT, "no key"))
        until(lambda: pausing.done() or waits_for_a_lock(db))
        was_settled = batches.is_settled(db, batches.find(db, "b"))
        gate.open()
    assert (was_settled, len(sending.result()), pausing.result()) == (False, 1, [])


@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
def test_a_paused_batch_stays_settled_when_a_row_comes_free_during_a_rescue(db):
    group(db)
    add(db, 2)
    waits, pauses = (claim(db, message) for message in admit(db))
    save(db, waits, Backoff(Stage.ACT, 0, "busy"))
    save(db, pauses, Pause(Stage.ACT, "no key"))
    with db._engine.connect() as holder:
        holder.execute(select(tables.jobs.c.id).with_for_update())
        event.listen(db._engine, "after_execute", lambda _, statement, *__: statement.is_update and holder.commit())
        assert rescue.rescue(db, "group") == []
    assert batches.is_settled(db, batches.find(db, "b"))


@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
def test_cancelling_a_family_does_not_deadlock_with_a_childs_last_lost_lease(db, message):
    parent, jobs = claim(db, message), tables.jobs
    families.start(db, parent.job_id, parent.token, {"child": (Job.model_validate(parent.spec), History())})
    claim(db, *admit(db))
    with db.write() as connection:
        connection.execute(
            update(jobs).where(jobs.c.id == "child").values(lost_leases=states.MAX_LOST_LEASES, due_at=0)
        )
    gate = Gate(None)

    @event.listens_for(db._engine, "before_execute")
    def hold_the_rescue(_, statement, *__):
        if statement is states._ADVANCE_FEED and current_thread().name == "slow_0":
            gate(None)

    with ThreadPoolExecutor(2, "slow") as pool:
        rescuing = pool.submit(rescue.rescue, db, "group")
        gate.wait_for_caller()
        cancelling = pool.submit(job_control.cancel, db, jobs.c.id == parent.job_id)
        until(lambda: waits_for_a_lock(db))
        gate.open()
    assert (rescuing.result(), cancelling.result()) == ([], 1)


def test_the_window_is_bounded_however_many_admit(db):
    group(db, model=2)
    jobs = add(db, 10)
    assert [message.job_id for found in at_once(lambda: admit(db)) for message in found] == jobs[:4]


def test_a_batch_behind_a_full_window_starts_at_once(db):
    group(db)
    add(db, 9, "huge")
    admit(db)
    first, _ = add(db, 2, "small")
    assert [message.job_id for message in admit(db) + admit(db)] == [first]


def test_a_freed_place_goes_to_priority_and_then_to_the_batch_that_holds_fewest(db):
    group(db, model=2)
    huge, small, urgent = add(db, 9, "huge"), add(db, 2, "small"), add(db, 1, "huge", priority=1)
    assert [message.job_id for message in admit(db)] == [*urgent, *small, huge[0]]


def test_a_batch_starts_when_it_is_sealed(db):
    group(db)
    add(db)
    batches.set_sealed(db, batches.find(db, "b"), False)
    assert admit(db) == []
    batches.set_sealed(db, batches.find(db, "b"), True)
    assert len(admit(db)) == 1


def test_a_paused_batch_calls_no_model_and_resumes_where_it_was(db):
    group(db)
    add(db, 2)
    first, second = (claim(db, message) for message in admit(db))
    [to_act] = save(db, second, Run(Stage.ACT))
    save(db, first, Pause(Stage.FIX, "no credit"))
    assert claim(db, to_act) is None
    assert admit(db) == []
    progress = batches.progress(db, batches.find(db, "b"))
    assert (progress.waiting, progress.paused) == (2, "no credit")
    assert batches.is_settled(db, batches.find(db, "b"))
    batches.resume(db, batches.find(db, "b"))
    assert [message.stage for message in admit(db)] == ["fix", "act"]


def test_a_pause_for_a_cause_that_was_met_before_a_resume_is_dropped(db, message):
    def meet_cause(message):
        [to_supervisor] = save(db, claim(db, message), Run(Stage.SUPERVISE))
        return to_supervisor

    batch, [to_act] = batches.find(db, "b"), save(db, claim(db, message), Run(Stage.ACT))
    stale = meet_cause(to_act)
    with db.write() as connection:
        connection.execute(update(tables.steps).values(started_at=tables.steps.c.started_at - 1))
    batches.resume(db, batch)
    save(db, claim(db, stale), Pause(Stage.ACT, "no credit"))
    assert batches.progress(db, batch).paused is None

    save(db, claim(db, meet_cause(*admit(db))), Pause(Stage.ACT, "still no credit"))
    assert batches.progress(db, batch).paused == "still no credit"


def test_a_cancelled_job_keeps_that_one_result(db, message):
    held = claim(db, message)
    assert job_control.cancel(db, tables.jobs.c.id == message.job_id) == 1
    save(db, held, PASSED)
    assert [result.status for result in results.finished_after(db, 0)] == ["cancelled"]


def test_the_feed_skips_none_while_jobs_finish_at_once(db):
    group(db, model=30)
    jobs = add(db, 60)
    held = [claim(db, message) for message in admit(db)]
    seen = []
    with ThreadPoolExecutor(8) as pool:
        saves = [pool.submit(save, db, one, PASSED) for one in held]
        while not all(future.done() for future in saves):
            seen += results.finished_after(db, seen[-1].cursor if seen else 0)
    seen += results.finished_after(db, seen[-1].cursor if seen else 0)
    assert sorted(result.job_id for result in seen) == sorted(jobs)


def test_a_batch_is_adopted_only_when_its_group_is_gone(db, message):
    held, batch = claim(db, message), batches.find(db, "b")
    group(db, "other")
    assert not batches.adopt(db, batch.id, "other")
    assert admission.admit(db, "other") == []
    worker_groups.leave(db, "group")
    assert batches.adopt(db, batch.id, "other")
    assert admission.admit(db, "other") == [message]
    assert save(db, held, Run(Stage.ACT)) == []


def test_a_workspace_is_stored_once_by_content(db, shop):
    add(db, 3, **FIX_THE_SHOP)
    write(shop, {"README.md": "new"})
    add(db, **FIX_THE_SHOP)
    with db.read() as connection:
        counts = [connection.scalar(select(func.count()).select_from(t)) for t in (tables.workspaces, tables.blobs)]
    assert counts == [2, 3]


@pytest.mark.parametrize("url", ["postgresql://u:hunter2@{}/db", "postgresql://u@{}/db?password=hunter2"])
def test_a_password_is_never_shown(closed_port, url):
    with pytest.raises(RedraftError, match="cannot open") as error:
        Database(Settings.load(database_url=url.format(closed_port.removeprefix("http://"))))
    assert "hunter2" not in str(error.value)


def test_jobs_that_are_claimed_together_get_a_token_each_and_a_stale_message_none(db):
    group(db, model=2)
    add(db, 3)
    *current, last = admit(db)
    made = claims.claim(db, [*current, last._replace(step=2)], worker="w", group="group", lease=600)
    assert sorted(each.message for each in made) == sorted(current)
    assert len(claims.still_held(db, made)) == 2
    assert claims.claim(db, current, worker="w", group="group", lease=600) == []
    assert claim(db, last)


@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
def test_a_claim_of_several_does_not_wait_for_a_locked_job(db):
    group(db)
    add(db, 2)
    locked, free = admit(db)
    with db.write() as connection:
        connection.execute(select(tables.jobs.c.id).where(tables.jobs.c.id == locked.job_id).with_for_update())
        [made] = claims.claim(db, [locked, free], worker="w", group="group", lease=600)
    assert (made.message, claim(db, locked).message) == (free, locked)
