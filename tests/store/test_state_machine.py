"""Any order of the store's transitions keeps its promises."""

from collections import defaultdict
from contextlib import suppress
from decimal import Decimal

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from sqlalchemy import delete, select

from redraft.schemas import tables
from redraft.schemas.errors import Abandoned
from redraft.schemas.history import History
from redraft.schemas.moves import Backoff, Pause, Run, Stage
from redraft.store import batches, budgets, claims, job_control, rescue, results
from tests.store.test_store import PASSED, add, admit, claim, group, let_time_pass, save

CAP = Decimal(5)
MOVES = [Run(Stage.ACT), Run(Stage.SUPERVISE), Backoff(Stage.ACT, 5, "busy"), Pause(Stage.ACT, "no credit"), PASSED]


class NoRoom(Exception):
    pass


def one_dollar(job, batch):
    if batch.spent + batch.unknown + batch.live + 1 > CAP:
        raise NoRoom
    return Decimal(1)


class Store(RuleBasedStateMachine):
    """Messages are never used up, and claims never forgotten, so duplicates and stale workers abound."""

    def __init__(self, db):
        super().__init__()
        with db.write() as connection:
            for table in (tables.reservations, tables.steps, tables.jobs, tables.batches):
                connection.execute(delete(table))
        self.db, self.jobs, self.batch = db, add(db, 3), batches.find(db, "b")
        self.messages, self.claims, self.ended, self.calls = admit(db), [], {}, set()
        self.saves, self.unsaved = [], defaultdict(list)

    @rule(data=st.data())
    def deliver(self, data):
        if held := claim(self.db, data.draw(st.sampled_from(self.messages[::-1]))):
            self.claims.append(held)
            self.call_model(held)

    def call_model(self, held):
        if held.stage == Stage.ACT:
            with suppress(NoRoom, Abandoned):
                budgets.reserve(self.db, held.token, held.job_id, held.batch_id, one_dollar)
                self.calls.add((held.token, held.step))

    @precondition(lambda self: self.claims)
    @rule(data=st.data(), then=st.sampled_from(["send", "lose the message", "keep", "defer"]))
    def run_steps(self, data, then):
        """One step for each of a few claims, all saved together."""
        recent = st.lists(st.sampled_from(self.claims[::-1]), min_size=1, max_size=3, unique_by=lambda c: c.job_id)
        saves = [self.run_step(held, data.draw(st.sampled_from(MOVES)), then) for held in data.draw(recent)]
        saves = list(filter(None, saves))
        self.saves += saves
        for saving, is_saved in zip(saves, claims.save(self.db, saves), strict=True):
            self.unsaved[saving.claim.token] = []
            if is_saved and saving.lease:
                self.go_on(saving)
            elif is_saved and saving.due and then == "send":
                self.messages.append(saving.due)

    def run_step(self, held, move, then):
        paid = (held.token, held.step) in self.calls
        step = held.blank_step().model_copy(update={"cost_usd": Decimal(paid)})
        outcome, keeps = claims.Outcome(move, History(), step, reserved=paid), then in ("keep", "defer")
        outcomes = [*self.unsaved[held.token], outcome]
        saving = claims.Save(held, outcomes, 600 if keeps and isinstance(move, Run) else None)
        if then != "defer" or not outcome.is_free:
            return saving
        self.unsaved[held.token] = outcomes
        self.saves.append(saving)
        return self.go_on(saving)

    def go_on(self, saving):
        held = saving.claim.after(saving.outcomes[-1], saving.due)
        self.claims[self.claims.index(saving.claim)] = held
        if claims.refresh(self.db, [held]) != [None]:
            self.call_model(held)

    @precondition(lambda self: self.saves)
    @rule(data=st.data())
    def save_late_or_again(self, data):
        claims.save(self.db, [data.draw(st.sampled_from(self.saves[::-1]))])

    @rule(seconds=st.sampled_from([0, 10, 1000]))
    def sweep(self, seconds):
        let_time_pass(self.db, seconds)
        # Hypothesis needs each replay to go alike, and the database returns rows in any order.
        rescued = sorted(rescue.rescue(self.db, "group"), key=lambda message: self.jobs.index(message.job_id))
        self.messages += rescued + admit(self.db)

    @rule(which=st.integers(0, 8))
    def cancel_or_resume(self, which):
        if which < len(self.jobs):
            job_control.cancel(self.db, tables.jobs.c.id == self.jobs[which])
        else:
            batches.resume(self.db, self.batch)

    @invariant()
    def a_result_never_changes_and_the_feed_has_each_once(self):
        fed = results.finished_after(self.db, 0)
        for result in fed:
            assert self.ended.setdefault(result.job_id, result) == result
        assert len(fed) == len(self.ended)

    @invariant()
    def a_trace_has_no_gap_and_no_step_twice(self):
        with self.db.read() as connection:
            saved = connection.execute(select(tables.steps.c.job_id, tables.steps.c.number)).all()
            next_steps = connection.execute(select(tables.jobs.c.id, tables.jobs.c.step)).all()
        assert sorted(saved) == sorted((job, number) for job, step in next_steps for number in range(1, step))

    @invariant()
    def every_call_is_counted_and_the_cap_holds(self):
        assert len(self.calls) <= CAP

    def teardown(self):
        """From wherever it stands, sweeping alone brings every job to its end."""
        batches.resume(self.db, self.batch)
        for _ in self.jobs:
            let_time_pass(self.db, 1000)
            for message in rescue.rescue(self.db, "group") + admit(self.db):
                save(self.db, claim(self.db, message), PASSED)
        progress = batches.progress(self.db, self.batch)
        assert not progress.unfinished
        assert progress.cost_usd + progress.unknown_usd == len(self.calls)


def test_the_store_keeps_its_promises(db):
    group(db)
    run_state_machine_as_test(lambda: Store(db), settings=settings(max_examples=20, stateful_step_count=40))
