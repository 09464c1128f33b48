"""Child jobs: starting them, charging their ancestors, waking their parents, and cancelling them.

A transaction that writes to several jobs of a family locks their batch first, so no two can deadlock.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from sqlalchemy import Connection, exists, select, update

from redraft.schemas.errors import Abandoned
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.moves import End, Stage
from redraft.schemas.result import UNFINISHED, Reason, Status
from redraft.schemas.tables import jobs
from redraft.store import blobs, states
from redraft.store.chunks import chunks
from redraft.store.clock import NOW
from redraft.store.database import Database
from redraft.store.locks import lock_batches_of
from redraft.store.packer import Document, Packer

_child, _parent = jobs.alias("child"), jobs.alias("parent")
CAN_WAKE = (jobs.c.reason == Reason.CHILDREN) & ~exists().where(
    _child.c.parent_id == jobs.c.id, _child.c.status.in_(UNFINISHED)
)
_READY = select(jobs.c.id).where(CAN_WAKE)
_RANKED = update(jobs).values(rank=select(_parent.c.rank - 1).where(_parent.c.id == jobs.c.parent_id).scalar_subquery())


def start(db: Database, parent_id: str, token: str, children: Mapping[str, tuple[Job, History]]) -> None:
    """Queue children, by their ids. A step that runs twice gives the same ids, and so starts them once."""
    with db.write() as connection, blobs.packing(db, connection) as pack:
        lock_batches_of(connection, [parent_id])
        held = select(*jobs.c["batch_id", "root_id", "rank"]).where(jobs.c.id == parent_id, jobs.c.token == token)
        if not (parent := connection.execute(held.with_for_update()).first()):
            raise Abandoned
        family = {"parent_id": parent_id, "root_id": parent.root_id or parent_id, "batch_id": parent.batch_id}
        # Ahead of the jobs that have not begun, so that families finish one after another.
        fresh = {"rank": parent.rank - 1, "step": 1, "cost_usd": Decimal(0), "task_digest": "", "check_digest": ""}
        for job_id, (job, history) in children.items():
            own = pack.row(
                job_id, {"id": job_id, "name": job.id, "spec": job.as_stored(), "history": history.as_stored()}
            )
            row = own | family | fresh | states.queued() | states.at_stage(Stage.SUPERVISE)
            connection.execute(db.insert(jobs).values(created_at=NOW, **row).on_conflict_do_nothing())


def pass_down(connection: Connection, pack: Packer, specs: Mapping[str, Document]) -> None:
    """Have unfinished descendants take up the models, limits and priorities of these jobs, whose batch is locked."""
    if not (parents := {job_id: spec for job_id, spec in specs.items() if spec["agents"]}):
        return
    children = select(*jobs.c["id", "parent_id", "name", "spec"]).where(
        jobs.c.parent_id.in_(parents), jobs.c.status.in_(UNFINISHED)
    )
    renewed = {}
    for child in blobs.read(connection, children.with_for_update()):
        if child.name in (parent := Job.model_validate(parents[child.parent_id])).agents:
            own = {name: child.spec[name] for name in ("task", "sources", "answer")}
            renewed[child.id] = parent.child(child.name, "").as_stored() | own
            connection.execute(_RANKED.where(jobs.c.id == child.id), {"spec": pack(child.id, renewed[child.id])})
    pass_down(connection, pack, renewed)


def charge_ancestors(connection: Connection, parent_id: str | None, charges: states.Values) -> None:
    while parent_id and charges:
        charged = update(jobs).where(jobs.c.id == parent_id).values(charges)
        parent_id = connection.scalar(charged.returning(jobs.c.parent_id))


def wake(db: Database) -> None:
    """Queue the parents whose children have all ended.

    This follows a child's last transaction. Inside it, two last children would each see the other unfinished.
    """
    with db.read() as connection:
        ready = connection.scalars(_READY).all()
    for chunk in chunks(ready):
        with db.write() as connection:
            free = select(jobs.c.id).where(jobs.c.id.in_(chunk)).with_for_update(skip_locked=True)
            # Locked first and asked again after: by now a parent may be waiting for other children.
            locked = connection.scalars(free).all()
            connection.execute(update(jobs).where(jobs.c.id.in_(locked), CAN_WAKE).values(states.queued()))


def cancel(connection: Connection, job_ids: Sequence[str], why: str) -> None:
    """End jobs whose rows this transaction has locked, with their batch, and all that they have started."""
    states.finish(connection, dict.fromkeys(job_ids, End(Status.CANCELLED, None, why)))
    cancel_children(connection, job_ids)


def cancel_children(connection: Connection, job_ids: Sequence[str]) -> None:
    for chunk in chunks(job_ids):
        children = select(jobs.c.id).where(jobs.c.parent_id.in_(chunk), jobs.c.status.in_(UNFINISHED))
        cancel(connection, connection.scalars(children.with_for_update()).all(), "its parent no longer waits for it")
        for parent_id in set(connection.scalars(select(jobs.c.parent_id).where(jobs.c.parent_id.in_(chunk)))):
            _take_unknown_costs(connection, parent_id)


def _take_unknown_costs(connection: Connection, parent_id: str | None) -> None:
    """They come with the children's answers, which this parent will never take. Its history stays packed."""
    history = connection.execute(select(jobs.c.history).where(jobs.c.id == parent_id)).scalar_one()
    calls = [call for turn in history.get("conversation", {}).get("live", ()) for call in turn.get("calls", ())]
    # The calls forget their children, so that none is counted twice.
    if awaited := [call.pop("child") for call in calls if "child" in call and "result" not in call]:
        theirs = connection.scalars(select(jobs.c.history).where(jobs.c.id.in_(awaited)))
        history["unknown_usd"] = str(sum(Decimal(one.get("unknown_usd", 0)) for one in (history, *theirs)))
        connection.execute(update(jobs).where(jobs.c.id == parent_id).values(history=history))
