"""Claiming a step and saving it. Every write depends on the claim's token still being the job's."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, bindparam, insert, select, update

from redraft.schemas.history import History
from redraft.schemas.moves import Backoff, End, Message, Move, Pause, Queue, Run, Stage
from redraft.schemas.result import Status
from redraft.schemas.step import Step
from redraft.schemas.tables import batches, jobs, steps
from redraft.store import states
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
    .returning(jobs.c.batch_id, jobs.c.spec, jobs.c.history, jobs.c.workspace_id, NOW)
)
_PAUSED = select(batches.c.paused).where(batches.c.id == bindparam("batch"))


def claim(db: Database, message: Message, *, worker: str, crew: str, lease: float) -> Claim | None:
    """Take a step, unless the message is a duplicate, is out of date, or would spend in a paused batch."""
    token = uuid.uuid4().hex
    wanted = {"job": message.job_id, "number": message.step, "of_stage": message.stage, "crew": crew}
    with db.write() as connection:
        row = connection.execute(_CLAIM, {**wanted, "new_token": token, "by": worker, "lease": lease}).first()
        if row is None:
            return None
        batch_id, spec, history, workspace_id, now = row
        if message.queue == Queue.MODEL and connection.scalar(_PAUSED, {"batch": batch_id}):
            connection.execute(update(jobs).where(jobs.c.id == message.job_id).values(states.queued()))
            return None
    return Claim(
        token, message.job_id, batch_id, message.step, message.stage, message.queue, now, spec, history, workspace_id
    )


def save(db: Database, claim: Claim, step: Step, history: History, move: Move) -> list[Message]:
    """Save a step and the job's next state together, and return the message that is then due, if any."""
    spent = {**step.usage.model_dump(), "cost_usd": step.cost_usd}
    progress = {
        "step": claim.step + 1,
        "history": history.model_dump(mode="json", exclude_defaults=True),
        "attempts": history.attempt_count,
        "lost_leases": 0,
        **{name: jobs.c[name] + amount for name, amount in spent.items() if amount != 0},
    }
    with db.write() as connection:
        batch = batches.c.id == claim.batch_id
        if isinstance(move, Pause):
            connection.execute(select(batches.c.id).where(batch).with_for_update(key_share=True))
        moved = update(jobs).where(_held([claim])).values(progress | _state_after(move))
        rows = connection.execute(moved.returning(*states.MESSAGE_COLUMNS)).all()
        if not rows:
            return []
        connection.execute(insert(steps), {"job_id": claim.job_id, **_step_columns(step), **spent})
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
        connection.execute(update(jobs).where(_held(claims)).values(due_at=NOW + lease))


def release(db: Database, claims: Collection[Claim]) -> list[Message]:
    """Hand steps back, so that they run again without waiting for their leases to end."""
    with db.write() as connection:
        released = update(jobs).where(_held(claims)).values(states.sent())
        return states.messages(connection.execute(released.returning(*states.MESSAGE_COLUMNS)))


def defer(db: Database, claim: Claim, seconds: float, why: str) -> None:
    """Leave a step for another worker, with nothing saved."""
    with db.write() as connection:
        connection.execute(update(jobs).where(_held([claim])).values(states.backoff(seconds, why)))


def _held(claims: Collection[Claim]) -> ColumnElement[bool]:
    return jobs.c.id.in_([c.job_id for c in claims]) & jobs.c.token.in_([c.token for c in claims])


def _state_after(move: Move) -> states.Values:
    match move:
        case Run(stage, _, queue):
            return states.sent() | states.at_stage(stage, queue)
        case Backoff(stage, seconds, why):
            return states.backoff(seconds, why) | states.at_stage(stage)
        case Pause(stage):
            return states.queued() | states.at_stage(stage)
        case End():
            return {}


def _step_columns(step: Step) -> states.Values:
    own = set(Step.model_fields).intersection(steps.c.keys())
    body = step.model_dump(mode="json", exclude={*own, "usage"}, exclude_defaults=True)
    return {**step.model_dump(include=own), "body": body}
