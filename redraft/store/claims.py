"""Claiming a step and saving it. Every write depends on the claim's token still being the job's."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, bindparam, insert, select, update

from redraft.schemas.history import History
from redraft.schemas.moves import Backoff, End, Message, Move, Pause, Queue, Run, Stage, Wait
from redraft.schemas.result import Status
from redraft.schemas.step import Step
from redraft.schemas.tables import batches, jobs, steps
from redraft.store import budgets, families, states
from redraft.store.database import NOW, Database


@dataclass(frozen=True)
class Claim:
    token: str
    job_id: str
    batch_id: int
    step: int
    stage: Stage
    queue: Queue
    claimed_at: float
    spec: dict[str, Any]
    history: dict[str, Any]
    workspace_id: str | None
    worker: str
    lost_leases: int
    batch_is_capped: bool
    parent_id: str | None
    root_id: str | None

    def blank_step(self) -> Step:
        return Step(number=self.step, stage=self.stage, worker=self.worker, started_at=self.claimed_at)


@dataclass(frozen=True)
class Outcome:
    move: Move
    history: History
    # None when the step only waits for its turn: it then keeps its number, and leaves no trace.
    step: Step | None
    # False if its call may have been billed for more than the step records.
    cost_known: bool = True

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


_ITS_BATCH = batches.c.id == jobs.c.batch_id
_CLAIM = (
    update(jobs)
    .where(
        jobs.c.id == bindparam("job"),
        jobs.c.step == bindparam("number"),
        jobs.c.stage == bindparam("of_stage"),
        jobs.c.status == Status.RUNNING,
        jobs.c.token.is_(None),
        select(batches.c.crew).where(_ITS_BATCH).scalar_subquery() == bindparam("crew"),
    )
    .values(token=bindparam("new_token"), worker=bindparam("by"), due_at=NOW + bindparam("lease"))
    .returning(
        *jobs.c["batch_id", "spec", "history", "workspace_id", "lost_leases", "parent_id", "root_id"], NOW.label("now")
    )
)
_BATCH = select(batches.c.paused, batches.c.max_usd).where(batches.c.id == bindparam("batch"))


def claim(db: Database, message: Message, *, worker: str, crew: str, lease: float) -> Claim | None:
    """Take a step, unless the message is a duplicate, is out of date, or would spend in a paused batch."""
    token = uuid.uuid4().hex
    wanted = {"job": message.job_id, "number": message.step, "of_stage": message.stage, "crew": crew}
    with db.write() as connection:
        row = connection.execute(_CLAIM, {**wanted, "new_token": token, "by": worker, "lease": lease}).first()
        if row is None:
            return None
        calls_model = message.queue == Queue.MODEL
        paused, cap = connection.execute(_BATCH, {"batch": row.batch_id}).one() if calls_model else (None, None)
        if paused:
            connection.execute(update(jobs).where(jobs.c.id == message.job_id).values(states.queued()))
            return None
    return Claim(
        token=token,
        job_id=message.job_id,
        batch_id=row.batch_id,
        step=message.step,
        stage=message.stage,
        queue=message.queue,
        claimed_at=row.now,
        spec=row.spec,
        history=row.history,
        workspace_id=row.workspace_id,
        worker=worker,
        lost_leases=row.lost_leases,
        batch_is_capped=cap is not None,
        parent_id=row.parent_id,
        root_id=row.root_id,
    )


def save(db: Database, claim: Claim, outcome: Outcome) -> list[Message]:
    """Save a step and the job's next state together, and return the message that is then due, if any."""
    move, step = outcome.move, outcome.step
    spent = {**step.usage.model_dump(), "cost_usd": step.cost_usd} if step else {}
    cost = spent.get("cost_usd") or Decimal(0)
    progress = {
        "step": claim.step + bool(step),
        "history": outcome.history.as_stored(),
        "attempts": outcome.history.attempt_count,
        "lost_leases": 0,
    }
    charges = {
        **({"spent_usd": jobs.c.spent_usd + cost} if cost else {}),
        **{name: jobs.c[name] + amount for name, amount in spent.items() if amount != 0},
    }
    with db.write() as connection:
        batch = batches.c.id == claim.batch_id
        if cost or claim.parent_id or isinstance(move, Pause):
            connection.execute(select(batches.c.id).where(batch).with_for_update(key_share=True))
        moved = update(jobs).where(_held([claim])).values(progress | charges | _state_after(move))
        rows = connection.execute(moved.returning(*states.MESSAGE_COLUMNS)).all()
        if not rows:
            return []
        if step:
            row = {**_step_columns(step), **spent, "job_id": claim.job_id, "decision": str(move), "why": move.why}
            connection.execute(insert(steps), row)
        families.charge_ancestors(connection, claim.parent_id, charges)
        if claim.queue == Queue.MODEL:
            budgets.settle(connection, claim.token, claim.batch_id, cost, cost_known=outcome.cost_known)
        if isinstance(move, Pause):
            connection.execute(update(batches).where(batch).values(paused=move.why))
        if isinstance(move, End):
            states.finish(connection, [claim.job_id], move)
    return states.messages(rows) if isinstance(move, Run) else []


def still_held(db: Database, claims: Collection[Claim]) -> set[str]:
    """The tokens that are still current."""
    with db.read() as connection:
        return set(connection.scalars(select(jobs.c.token).where(_held(claims))))


def renew(db: Database, claims: Collection[Claim], lease: float) -> None:
    with db.write() as connection:
        # A locked row is being saved. Waiting for it would hold up all the others.
        free = select(jobs.c.id).where(_held(claims)).with_for_update(skip_locked=True)
        connection.execute(update(jobs).where(jobs.c.id.in_(free)).values(due_at=NOW + lease))


def release(db: Database, claims: Collection[Claim]) -> list[Message]:
    """Hand steps back, so that they run again without waiting for their leases to end."""
    with db.write() as connection:
        released = update(jobs).where(_held(claims)).values(states.sent())
        return states.messages(connection.execute(released.returning(*states.MESSAGE_COLUMNS)))


def _held(claims: Collection[Claim]) -> ColumnElement[bool]:
    return jobs.c.id.in_([c.job_id for c in claims]) & jobs.c.token.in_([c.token for c in claims])


def _state_after(move: Move) -> states.Values:
    match move:
        case Run(stage, _, queue):
            return states.sent() | states.at_stage(stage, queue)
        case Backoff(stage, seconds, why, queue):
            return states.backoff(seconds, why) | states.at_stage(stage, queue)
        case Pause(stage):
            return states.queued() | states.at_stage(stage)
        case Wait(stage, reason, why):
            return states.waiting(reason, why) | states.at_stage(stage)
        case End():
            return {}


def _step_columns(step: Step) -> states.Values:
    own = set(Step.model_fields).intersection(steps.c.keys())
    body = step.model_dump(mode="json", exclude={*own, "usage"}, exclude_defaults=True)
    return {**step.model_dump(include=own), "body": body}
