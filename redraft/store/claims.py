"""Claiming a job and saving its steps. Every write depends on the claim's token still being the job's."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Text,
    bindparam,
    delete,
    func,
    insert,
    select,
    tuple_,
    type_coerce,
    update,
)

from redraft.schemas.history import History
from redraft.schemas.moves import Backoff, End, Message, Move, Pause, Queue, Run, Stage, Wait
from redraft.schemas.result import Reason, Status, Usage
from redraft.schemas.step import Step
from redraft.schemas.tables import batches, calls, jobs, steps
from redraft.store import admission, blobs, budgets, families, service_health, states
from redraft.store.clock import NOW
from redraft.store.database import AnyRow, Database
from redraft.store.locks import lock_batches
from redraft.store.packer import Packer


@dataclass
class Outcome:
    """What came of a step."""

    move: Move
    history: History
    # None when the step only waits for its turn: it then keeps its number, and leaves no trace.
    step: Step | None
    # Whether it reserved a call's worst case under a cap.
    reserved: bool = False
    # The call in a batch API whose result it took.
    call_id: str | None = None
    # What the job's row holds of the history. Taken at once, since the next step goes on changing that.
    columns: states.Values = field(init=False)

    def __post_init__(self) -> None:
        history, is_failing = self.history, bool(self.history.retries.transients_in_a_row)
        self.columns = {"history": history.as_stored(), "attempts": history.attempt_count, "is_failing": is_failing}

    @property
    def is_free(self) -> bool:
        """Whether the job goes straight on, and losing this step would cost nothing but running it again."""
        step, goes_on = self.step, isinstance(self.move, Run)
        return bool(goes_on and step and step.stage in (Stage.CHECK, Stage.SUPERVISE) and not step.model)

    @property
    def holds_unknown(self) -> bool:
        """Whether its call's unknown cost is kept on account. Without a cap, a cost of None already says as much."""
        step = self.step
        return bool(step and step.unknown_usd and (self.reserved or step.cost_usd is not None))

    def __str__(self) -> str:
        if not self.step:
            return "waiting"
        if self.step.fault:
            how = f"{self.step.fault.kind} error"
        elif self.step.signal:
            how = "passed" if self.step.signal.ok else "failed"
        else:
            how = f"job {self.move}" if isinstance(self.move, End | Pause | Wait) else f"next {self.move}"
        return f"attempt {self.step.attempt}: {how}"


class Claim(NamedTuple):
    """A worker's right to save a job's steps, and the job as it stands before the next of them."""

    token: str
    job_id: str
    batch_id: int
    step: int
    stage: Stage
    queue: Queue
    spec: dict[str, Any]
    # As its row holds it, by which a change shows without reading it.
    raw_spec: str
    history: dict[str, Any]
    workspace_id: str | None
    worker: str
    # Since the last step that was not free. Those after it are repeated together, and any of them may be the cause.
    lost_leases: int
    batch_is_capped: bool
    # Whether any service had errors, or was slowed down.
    is_paced: bool
    parent_id: str | None
    root_id: str | None
    # The database's clock less `time.monotonic()`.
    clock_offset: float

    @property
    def message(self) -> Message:
        return Message(self.job_id, self.step, self.stage, self.queue)

    def blank_step(self) -> Step:
        now = time.monotonic() + self.clock_offset
        return Step(number=self.step, stage=self.stage, worker=self.worker, started_at=now)

    def after(self, outcome: Outcome, due: Message) -> "Claim":
        lost_leases, history = self.lost_leases if outcome.is_free else 0, outcome.columns["history"]
        return self._replace(step=due.step, stage=due.stage, queue=due.queue, history=history, lost_leases=lost_leases)


@dataclass(frozen=True)
class Save:
    """Steps of one job, in order. All but the last are free."""

    claim: Claim
    outcomes: Sequence[Outcome]
    # Seconds for which the claim goes on, if the worker keeps the job for its next step.
    lease: float | None = None

    @property
    def due(self) -> Message | None:
        """The step that can run as soon as these are saved."""
        move, step = self.outcomes[-1].move, self.outcomes[-1].step
        if not (isinstance(move, Run) and step):
            return None
        return Message(self.claim.job_id, step.number + 1, move.stage, move.queue or move.stage.queue)


# Built once, because building a statement costs several times what running it does.
_ITS_BATCH = batches.c.id == jobs.c.batch_id
_IS_HELD = (jobs.c.id == bindparam("job")) & (jobs.c.token == bindparam("held"))
_RAW_SPEC = type_coerce(jobs.c.spec, Text).label("raw_spec")
_IS_DUE = (
    jobs.c.id.in_(bindparam("ids"))
    & tuple_(jobs.c.id, jobs.c.step, jobs.c.stage).in_(bindparam("steps"))
    & (jobs.c.status == Status.RUNNING)
    & jobs.c.token.is_(None)
    & (select(batches.c.worker_group).where(_ITS_BATCH).scalar_subquery() == bindparam("group"))
)
_TAKE = (
    update(jobs)
    .values(token=bindparam("prefix", type_=Text) + jobs.c.id, worker=bindparam("by"), due_at=NOW + bindparam("lease"))
    .returning(jobs.c.id.label("job_id"), *jobs.c["token", "worker", "batch_id", "step", "workspace_id", "lost_leases"])
    .returning(*jobs.c["spec", "history", "parent_id", "root_id"], _RAW_SPEC, NOW.label("now"))
)
_CLAIM = _TAKE.where(_IS_DUE)
_CLAIM_UNLOCKED = _TAKE.where(jobs.c.id.in_(select(jobs.c.id).where(_IS_DUE).with_for_update(skip_locked=True)))
_TERMS = select(batches.c.paused, batches.c.max_usd, service_health.ANY_IN_TROUBLE.label("is_paced"))
_BATCH = _TERMS.where(batches.c.id == bindparam("batch"))
_REFRESH = _TERMS.add_columns(jobs.c.token, _RAW_SPEC, NOW.label("now")).where(
    jobs.c.id.in_(bindparam("ids")), _ITS_BATCH
)
_TOKENS = select(jobs.c.token).where(jobs.c.id.in_(bindparam("ids")), jobs.c.token.is_not(None))
_SPEC = select(jobs.c.spec, _RAW_SPEC).where(_IS_HELD)
_LOCK_JOBS = select(jobs.c.token, jobs.c.step).where(jobs.c.id.in_(bindparam("ids"))).with_for_update(key_share=True)
_CHARGED = (*Usage.model_fields, "cost_usd", "spent_usd")
_MOVE = (
    update(jobs)
    .where(_IS_HELD)
    .values({name: jobs.c[name] + bindparam(f"more_{name}") for name in _CHARGED})
    .values(sent_at=NOW, due_at=NOW + bindparam("seconds", type_=Double))
)
_ADD_STEP = insert(steps)
_STEP_COLUMNS = set(Step.model_fields).intersection(steps.c.keys())
_NOT_IN_BODY = {*_STEP_COLUMNS, "usage"}


def claim(db: Database, messages: Collection[Message], *, worker: str, group: str, lease: float) -> list[Claim]:
    """Take jobs, but for messages that are duplicates, are out of date, or would spend in a paused batch.

    Of several, one whose row is locked is passed over too: to wait for it while holding others could deadlock.
    """
    wanted = {(message.job_id, message.step): message for message in messages}
    parameters = {"ids": [each.job_id for each in messages], "steps": [(*key, m.stage) for key, m in wanted.items()]}
    parameters |= {"group": group, "prefix": secrets.token_hex(8), "by": worker, "lease": lease}
    with db.write() as connection:
        rows = blobs.read(connection, _CLAIM if len(messages) == 1 else _CLAIM_UNLOCKED, parameters)
        return [made for row in rows if (made := _claim_of(connection, row, wanted[row.job_id, row.step]))]


def refresh(db: Database, claims: Sequence[Claim]) -> list[Claim | None]:
    """Each claim with its job's fields and its batch's cap as they are now. None if it could not be made now."""
    with db.read() as connection:
        rows = {row.token: row for row in connection.execute(_REFRESH, {"ids": [each.job_id for each in claims]}).all()}
        return [_refreshed(connection, each, rows.get(each.token)) for each in claims]


def save(db: Database, saves: Sequence[Save]) -> list[bool]:
    """Save steps and their jobs' next states in one transaction. Returns whether each claim was still current.

    Steps that are saved already are passed over, so a save whose commit was not heard of can be made again.
    """
    with db.write() as connection:
        lock_batches(connection, {each.claim.batch_id for each in saves})
        next_steps = dict(connection.execute(_LOCK_JOBS, {"ids": [each.claim.job_id for each in saves]}).all())
        new = [
            replace(each, outcomes=outcomes)
            for each in saves
            if (first := next_steps.get(each.claim.token))
            and (outcomes := [o for o in each.outcomes if not o.step or o.step.number >= first])
        ]
        if new:
            _write(db, connection, new)
    return [each.claim.token in next_steps for each in saves]


def still_held(db: Database, claims: Collection[Claim]) -> set[str]:
    """The tokens that their jobs have now."""
    with db.read() as connection:
        return set(connection.scalars(_TOKENS, {"ids": [each.job_id for each in claims]}))


def renew(db: Database, claims: Collection[Claim], lease: float) -> None:
    with db.write() as connection:
        # A locked row is being saved. Waiting for it would hold up all the others.
        free = select(jobs.c.id).where(_held(claims)).with_for_update(skip_locked=True)
        connection.execute(update(jobs).where(jobs.c.id.in_(free)).values(due_at=NOW + lease))


def release(db: Database, claims: Collection[Claim]) -> list[Message]:
    """Hand jobs back, so that they go on without waiting for their leases to end."""
    with db.write() as connection:
        lock_batches(connection, {each.batch_id for each in claims})
        released = update(jobs).where(_held(claims)).values(states.sent())
        return states.messages(connection.execute(released.returning(*states.MESSAGE_COLUMNS)))


def postpone(db: Database, claim: Claim, seconds: float, why: str) -> None:
    """Hand a job back untouched, to be sent again after a while."""
    with db.write() as connection:
        waiting = states.waiting(Reason.BACKOFF, why) | {"due_at": NOW + seconds}
        connection.execute(update(jobs).where(_held([claim])).values(waiting))


def _claim_of(connection: Connection, row: AnyRow, message: Message) -> Claim | None:
    paused, cap, is_paced = None, None, False
    if message.queue != Queue.CONTROL:
        paused, cap, is_paced = connection.execute(_BATCH, {"batch": row.batch_id}).one()
    if paused and message.queue == Queue.MODEL:
        connection.execute(update(jobs).where(jobs.c.id == row.job_id).values(states.queued()))
        return None
    found: dict[str, Any] = (
        row._asdict() | message._asdict() | {"batch_is_capped": cap is not None, "is_paced": is_paced}
    )
    return Claim(clock_offset=found.pop("now") - time.monotonic(), **found)


def _refreshed(connection: Connection, claim: Claim, row: AnyRow | None) -> Claim | None:
    if row is None or (row.paused and claim.queue == Queue.MODEL):
        return None
    if row.raw_spec != claim.raw_spec:
        if not (amended := blobs.first(connection, _SPEC, {"job": claim.job_id, "held": claim.token})):
            return None
        claim = claim._replace(**amended._asdict())
    offset = max(claim.clock_offset, row.now - time.monotonic())
    return claim._replace(batch_is_capped=row.max_usd is not None, is_paced=row.is_paced, clock_offset=offset)


def _held(claims: Collection[Claim]) -> ColumnElement[bool]:
    return jobs.c.id.in_([c.job_id for c in claims]) & jobs.c.token.in_([c.token for c in claims])


def _write(db: Database, connection: Connection, saves: Sequence[Save]) -> None:
    """For claims that are current, and whose rows this transaction has locked."""
    charges = [_charges(each.outcomes[-1].step) for each in saves]
    with blobs.packing(db, connection) as pack:
        connection.execute(_MOVE, list(map(partial(_job_row, pack), saves, charges)))
        if rows := [_step_row(pack, each.claim, o.step, o) for each in saves for o in each.outcomes if o.step]:
            connection.execute(_ADD_STEP, rows)

    spent, ends = defaultdict[int, Decimal](Decimal), {}
    for each, charged in zip(saves, charges, strict=True):
        claim, last, cost = each.claim, each.outcomes[-1], charged.get("spent_usd", Decimal(0))
        spent[claim.batch_id] += cost
        if claim.parent_id:
            families.charge_ancestors(connection, claim.parent_id, {k: jobs.c[k] + n for k, n in charged.items()})
        if last.reserved or last.holds_unknown:
            unknown = last.step.unknown_usd if last.step else Decimal(0)
            budgets.settle(connection, claim.token, claim.job_id, claim.batch_id, unknown)
        if last.call_id:
            # Its result is in the step now.
            connection.execute(delete(calls).where(calls.c.id == last.call_id, calls.c.job_id == claim.job_id))
        if isinstance(last.move, Pause):
            _pause(connection, claim, last.move)
        if isinstance(last.move, End):
            ends[claim.job_id] = last.move
    budgets.spend(connection, spent)
    states.finish(connection, ends)


def _charges(step: Step | None) -> states.Values:
    if not step:
        return {}
    # Rounded as it is stored, so that a batch is charged the sum of what its jobs are.
    amounts = {**vars(step.usage), "cost_usd": step.cost_usd, "spent_usd": round(step.cost_usd or 0, 9)}
    return {name: amount for name, amount in amounts.items() if amount != 0}


def _job_row(pack: Packer, save: Save, charges: states.Values) -> states.Values:
    """The same columns for every move, so that one statement serves a whole group."""
    claim, last = save.claim, save.outcomes[-1]
    return {
        "job": claim.job_id,
        "held": claim.token,
        "step": last.step.number + 1 if last.step else claim.step,
        **pack.row(claim.job_id, last.columns),
        "lost_leases": claim.lost_leases if last.is_free else 0,
        **{f"more_{name}": charges.get(name, 0) for name in _CHARGED},
        **_state_after(last.move, claim, save.lease),
    }


def _state_after(move: Move, claim: Claim, lease: float | None) -> states.Values:
    """`seconds` is the time until it is due."""
    match move:
        case Run(stage, _, queue):
            held = {"token": claim.token, "worker": claim.worker} if lease else {}
            state = states.running() | held | {"seconds": lease or states.OVERDUE_SECONDS}
        case Backoff(stage, seconds, why, queue):
            state = states.waiting(Reason.BACKOFF, why) | {"seconds": seconds}
        case Wait(stage, reason, why):
            state, queue = states.waiting(reason, why), None
        case Pause(stage):
            state, queue = states.queued(), None
        case End():
            state, stage, queue = states.running(), claim.stage, claim.queue
    del state["due_at"]
    return {"seconds": None} | state | states.at_stage(stage, queue)


def _step_row(pack: Packer, claim: Claim, step: Step, outcome: Outcome) -> states.Values:
    row = {name: getattr(step, name) for name in _STEP_COLUMNS} | vars(step.usage)
    body = step.model_dump(mode="json", exclude=_NOT_IN_BODY, exclude_defaults=True)
    body = pack.step(claim.job_id, body, claim.spec, outcome.columns["history"])
    return row | {"job_id": claim.job_id, "body": body, "decision": str(outcome.move), "why": outcome.move.why}


def _pause(connection: Connection, claim: Claim, move: Pause) -> None:
    met_by = claim.step - (claim.stage == Stage.SUPERVISE)
    met_at = select(func.min(steps.c.started_at)).where(steps.c.job_id == claim.job_id, steps.c.number >= met_by)
    admission.pause(connection, claim.batch_id, move.why, since=met_at.scalar_subquery())
