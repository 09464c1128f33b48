"""Calls that wait for a provider's batch API, and the waves in which they are sent.

    unsent --gather--> sent --store_results--> done --its job's step is saved--> gone

A wave is saved before it is created at the provider, so that a crash in between can be told from one before.
A job that a cap keeps from adding its call has a `held` one, until its batch awaits no others.
"""

import json
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, exists, func, insert, select, update

from redraft.schemas.errors import Abandoned
from redraft.schemas.result import UNFINISHED, Reason, Status
from redraft.schemas.step import Prompt
from redraft.schemas.tables import batches, calls, jobs, reservations, waves
from redraft.schemas.text import plural
from redraft.store import admission, blobs, budgets, families, states
from redraft.store.budgets import Ledger
from redraft.store.call_states import DONE, HELD, SENT, UNSENT
from redraft.store.chunks import chunks
from redraft.store.claims import Claim
from redraft.store.clock import NOW, is_same_time
from redraft.store.database import AnyRow, Database
from redraft.store.locks import lock_batches
from redraft.store.packer import Document

# Below both providers' limits, and held in memory while it is sent.
MAX_BYTES = 100_000_000
# A wave waits for the jobs that are about to join it, but no longer than this.
GATHER_SECONDS = 300
QUIET_SECONDS = 0.5

_ALIKE = calls.c["batch_id", "model", "url"]
_ITS_JOB = jobs.c.id == calls.c.job_id
_IS_WANTED = calls.c.is_wanted & exists().where(_ITS_JOB, jobs.c.status.in_(UNFINISHED))
HAS_LEFT = waves.c.remote_id.is_not(None)
_WAVE_IS_WANTED = exists().where(calls.c.wave_id == waves.c.id, _IS_WANTED)
_OF_JOB = select(*calls.c["id", "step", "prompt", "model", "state", "max_tokens", "content"]).where(
    calls.c.job_id == bindparam("job"), calls.c.is_wanted
)
_ANY = select(select(calls.c.id).exists() | select(waves.c.id).exists())
_other = calls.alias("other")
_AWAITS_OTHERS = exists().where(_other.c.state.in_((UNSENT, SENT)), _other.c.batch_id == calls.c.batch_id)
_CAN_GO_ON = (calls.c.state == DONE) | ((calls.c.state == HELD) & ~_AWAITS_OTHERS)
# Its cost has yet to be fetched or charged. A result that is still wanted is its job's, which may wait for a person.
IS_UNACCOUNTED = (calls.c.state == SENT) | ((calls.c.state == DONE) & ~_IS_WANTED)
_IS_BUSY = exists().where(jobs.c.status.in_((Status.QUEUED, Status.RUNNING)), jobs.c.batch_id == calls.c.batch_id)


class NewCall(NamedTuple):
    # A digest. With the step's number, it is how a job knows its call when it comes back.
    prompt: str
    # The model's spec as JSON, and the endpoint. Calls that agree in both can share a wave.
    model: str
    url: str = ""
    max_tokens: int = 0
    request: Document | None = None
    usd: Decimal = Decimal(0)
    state: str = UNSENT


def exist(db: Database) -> bool:
    with db.read() as connection:
        return bool(connection.scalar(_ANY))


def call_of(db: Database, job_id: str) -> AnyRow | None:
    with db.read() as connection:
        return connection.execute(_OF_JOB, {"job": job_id}).first()


def count_past(db: Database, batch_id: int, position: int) -> int:
    """The calls that have left for jobs beyond this place in their file."""
    is_past = exists().where(jobs.c.id == calls.c.root_id, jobs.c.position > position)
    sent = select(func.count()).where(
        calls.c.batch_id == batch_id, calls.c.state.in_((SENT, DONE)), _IS_WANTED, is_past
    )
    with db.read() as connection:
        return connection.execute(sent).scalar_one()


def add(
    db: Database, claim: Claim, prompt: Prompt, make: Callable[[Ledger, Ledger], NewCall], *, is_capped: bool
) -> None:
    """Put in the place of a job's call the one that `make` gives, when it is shown the job's ledger and the batch's."""
    job_id, batch_id = claim.job_id, claim.batch_id
    with db.write() as connection, blobs.packing(db, connection) as pack:
        root_id, ledgers = budgets.lock_ledgers(connection, claim.token, job_id, batch_id, are_needed=is_capped)
        _disown(connection, calls.c.job_id == job_id)
        row = make(*ledgers)._asdict()
        request = row.pop("request") or {}
        packed = pack.request(job_id, request, prompt, claim.spec, claim.history)
        row |= {"job_id": job_id, "root_id": root_id, "batch_id": batch_id, "step": claim.step}
        row |= {"size": len(json.dumps(request)), "content": json.dumps(packed).encode()}
        connection.execute(insert(calls).values(id=uuid.uuid4().hex, is_wanted=True, created_at=NOW), row)


def hold_for_new_caps(connection: Connection, specs: Mapping[str, Document]) -> None:
    """Of jobs that are about to be given these specs."""
    if caps := {job_id: spec["max_usd"] for job_id, spec in specs.items() if spec["max_usd"] is not None}:
        with_calls = select(jobs.c.id, jobs.c.spec).where(
            jobs.c.id.in_(caps), exists().where(calls.c.root_id == jobs.c.id)
        )
        changed = [
            job.id
            for job in blobs.read(connection, with_calls, inputs=False)
            if str(job.spec["max_usd"]) != str(caps[job.id])
        ]
        budgets.hold_unsent(connection, calls.c.root_id.in_(changed))


def tidy(db: Database, group: str) -> None:
    """Wake the jobs that can go on, and drop the calls of those that have ended."""
    ours = calls.c.batch_id.in_(select(batches.c.id).where(batches.c.worker_group == group))
    is_waiting = exists().where(_ITS_JOB, jobs.c.reason == Reason.BATCH_API)
    settled = calls.c.state.in_((UNSENT, DONE, HELD)) & ours
    with db.read() as connection:
        to_wake = connection.scalars(
            select(calls.c.job_id).where(settled, _CAN_GO_ON, calls.c.is_wanted, is_waiting)
        ).all()
        to_drop = connection.scalars(select(calls.c.id).where(settled, ~_IS_WANTED)).all()
    for chunk in chunks(to_wake):
        with db.write() as connection:
            waiting = select(jobs.c.id).where(jobs.c.id.in_(chunk), jobs.c.reason == Reason.BATCH_API)
            woken = connection.scalars(waiting.with_for_update(skip_locked=True)).all()
            connection.execute(update(jobs).where(jobs.c.id.in_(woken)).values(states.queued()))
            connection.execute(delete(calls).where(calls.c.job_id.in_(woken), calls.c.state == HELD))
    for chunk in chunks(to_drop):
        with db.write() as connection:
            _drop(connection, calls.c.id.in_(chunk) & settled & ~_IS_WANTED)


def gather(db: Database, group: str, max_calls: Callable[[str], int]) -> None:
    """Make waves of the calls that fill one, or that no others are about to join."""
    is_quiet = (func.max(calls.c.created_at) < NOW - QUIET_SECONDS) & ~_IS_BUSY
    is_due = is_quiet | (func.min(calls.c.created_at) < NOW - GATHER_SECONDS)
    unsent = select(*_ALIKE, is_due.label("is_due")).join(batches, batches.c.id == calls.c.batch_id)
    unsent = unsent.where(calls.c.state == UNSENT, _is_open(group))
    with db.read() as connection:
        ready = unsent.group_by(*_ALIKE).having(is_due | (func.sum(calls.c.size) > MAX_BYTES))
        # Where waves take turns, a batch that has none out goes first.
        has_wave = exists().where(waves.c.batch_id == calls.c.batch_id)
        groups = connection.execute(ready.order_by(has_wave, func.min(calls.c.created_at))).all()
    for model in dict.fromkeys(one.model for one in groups):
        line = [one for one in groups if one.model == model]
        # The first that must wait holds up the rest, or a turn that ends just then would go to one of them.
        while line and (most := max_calls(model)):
            if not (_make_wave(db, line[0], most) and line[0].is_due):
                del line[0]


def count_of(db: Database, group: str, model: str) -> int:
    """A paused batch's waves may never return, and are left out."""
    theirs = select(func.count()).join_from(waves, batches, batches.c.id == waves.c.batch_id)
    with db.read() as connection:
        return connection.execute(theirs.where(_is_open(group), waves.c.model == model)).scalar_one()


def _is_open(group: str) -> ColumnElement[bool]:
    return (batches.c.worker_group == group) & batches.c.paused.is_(None)


def _make_wave(db: Database, like: AnyRow, max_calls: int) -> bool:
    alike = [column == getattr(like, column.name) for column in _ALIKE]
    unsent = select(calls.c.id, calls.c.size).where(calls.c.state == UNSENT, _IS_WANTED, *alike)
    with db.write() as connection:
        lock_batches(connection, [like.batch_id])
        chosen, total = list[str](), 0
        for call_id, size in connection.execute(unsent.order_by(calls.c.created_at).limit(max_calls)).all():
            if (total := total + size) > MAX_BYTES and chosen:
                break
            chosen.append(call_id)
        if chosen:
            wave = {"id": uuid.uuid4().hex, "batch_id": like.batch_id, "model": like.model, "size": len(chosen)}
            connection.execute(insert(waves).values(**wave, created_at=NOW, due_at=NOW, is_cancelled=False))
            for chunk in chunks(chosen):
                connection.execute(update(calls).where(calls.c.id.in_(chunk)).values(state=SENT, wave_id=wave["id"]))
    return bool(chosen)


def claim_due(db: Database, group: str, lease: float) -> AnyRow | None:
    """A wave that is due for a look, with `is_wanted`, `is_paused` and `now`. It is nobody else's for a lease."""
    due = select(waves.c.id, waves.c.due_at).join(batches, batches.c.id == waves.c.batch_id)
    # A pause stops spending. What has left is billed anyway, and its results do not keep for ever.
    may_go_on = batches.c.paused.is_(None) | HAS_LEFT
    due = due.where(batches.c.worker_group == group, may_go_on, waves.c.due_at <= NOW)
    with db.read() as connection:
        seen = connection.execute(due.order_by(waves.c.due_at).limit(1)).first()
    if not seen:
        return None
    with db.write() as connection:
        won = update(waves).where(waves.c.id == seen.id, is_same_time(waves.c.due_at, seen.due_at))
        if not connection.execute(won.values(token=uuid.uuid4().hex, due_at=NOW + lease)).rowcount:
            return None
        about = _WAVE_IS_WANTED.label("is_wanted"), batches.c.paused.is_not(None).label("is_paused"), NOW.label("now")
        claimed = select(waves, *about).join_from(waves, batches, batches.c.id == waves.c.batch_id)
        return connection.execute(claimed.where(waves.c.id == seen.id)).one()


def change(db: Database, wave: AnyRow, *, due_in: float, **values: Any) -> None:
    """Raises Abandoned if another worker has claimed the wave since."""
    with db.write(durable="tried_at" in values) as connection:
        held = update(waves).where(waves.c.id == wave.id, waves.c.token == wave.token)
        if not connection.execute(held.values(due_at=NOW + due_in, **values)).rowcount:
            raise Abandoned


def drop_requests(db: Database, wave: AnyRow) -> None:
    """Once the provider has them. A request may hold whole files, and is never sent twice."""
    with db.write() as connection:
        connection.execute(update(calls).where(_unanswered(wave)).values(content=b""))


def poll_now(db: Database, batch_id: int, *which: ColumnElement[bool]) -> None:
    """Have its waves looked at now, but for those that a worker is at."""
    idle = update(waves).where(waves.c.batch_id == batch_id, waves.c.token.is_(None), *which)
    with db.write() as connection:
        connection.execute(idle.values(due_at=0))


def unwanted(db: Database, batch_id: int) -> Sequence[AnyRow]:
    """Its waves that are at a provider, and that no job waits for."""
    theirs = select(waves).where(waves.c.batch_id == batch_id, HAS_LEFT)
    with db.read() as connection:
        return connection.execute(theirs.where(~waves.c.is_cancelled, ~_WAVE_IS_WANTED)).all()


def items_of(db: Database, wave: AnyRow) -> dict[str, Document] | None:
    """None if one of its jobs has ended, and was pruned with a blob that its request names."""
    with db.read() as connection:
        rows = connection.execute(select(calls.c.id, calls.c.content).where(_unanswered(wave)))
        items = {call_id: json.loads(content) for call_id, content in rows}
        return None if blobs.unpack(connection, items.values()) else items


def holds(db: Database, wave: AnyRow, call_id: str) -> bool:
    with db.read() as connection:
        return bool(connection.scalar(select(exists().where(calls.c.id == call_id, calls.c.wave_id == wave.id))))


def remote_ids(db: Database) -> set[str]:
    with db.read() as connection:
        return set(connection.scalars(select(waves.c.remote_id).where(HAS_LEFT)))


def disown(db: Database, wave: AnyRow) -> None:
    """Before it is cancelled, so that a job which is retried meanwhile sends a new call."""
    with db.write() as connection:
        _disown(connection, (calls.c.wave_id == wave.id) & ~_IS_WANTED)


def store_results(db: Database, wave: AnyRow, results: Iterable[tuple[str, dict[str, Any], Decimal]]) -> None:
    """Each with its call's id and its cost. The wave is then gone.

    A call that has none is made again, and may have been billed: providers list even those that expired.
    """
    answer = update(calls).where(calls.c.id == bindparam("call"), _unanswered(wave)).values(state=DONE)
    for chunk in chunks(results):
        rows = [{"call": call_id, "content": json.dumps(result).encode(), "usd": usd} for call_id, result, usd in chunk]
        with db.write() as connection:
            connection.execute(answer, rows)
    lost = select(*calls.c["id", "job_id", "batch_id", "usd"]).where(_unanswered(wave), exists().where(_ITS_JOB))
    with db.write(durable=True) as connection:
        lock_batches(connection, [wave.batch_id])
        connection.execute(insert(reservations).from_select(["token", "job_id", "batch_id", "usd"], lost))
        connection.execute(update(calls).where(_unanswered(wave)).values(state=DONE, content=b"{}", usd=Decimal(0)))
        connection.execute(delete(waves).where(waves.c.id == wave.id))


def dissolve(db: Database, wave: AnyRow, *, paused: str | None = None) -> None:
    """For one that has cost nothing. Its jobs make their calls anew, since a person may first change their model."""
    with db.write() as connection:
        lock_batches(connection, [wave.batch_id])
        if connection.execute(delete(waves).where(waves.c.id == wave.id, waves.c.token == wave.token)).rowcount:
            connection.execute(update(calls).where(_unanswered(wave)).values(budgets.HELD_CALL))
            if paused and not wave.is_paused:
                admission.pause(connection, wave.batch_id, paused, since=wave.now)


def pause(db: Database, wave: AnyRow, why: str) -> None:
    with db.write() as connection:
        admission.pause(connection, wave.batch_id, why, since=wave.now)


def _unanswered(wave: AnyRow) -> ColumnElement[bool]:
    return and_(calls.c.wave_id == wave.id, calls.c.state == SENT)


def _disown(connection: Connection, which: ColumnElement[bool]) -> None:
    connection.execute(update(calls).where(which).values(is_wanted=False))


def _drop(connection: Connection, which: ColumnElement[bool]) -> None:
    """A result that nobody takes is billed like any other."""
    lock_batches(connection, connection.scalars(select(calls.c.batch_id).where(which).distinct()).all())
    dropped: Sequence[AnyRow] = connection.execute(
        delete(calls).where(which).returning(*calls.c["job_id", "batch_id", "state", "usd"])
    ).all()
    for call in (call for call in dropped if call.state == DONE and call.usd):
        families.charge_ancestors(connection, call.job_id, {"spent_usd": jobs.c.spent_usd + call.usd})
        budgets.spend(connection, {call.batch_id: call.usd})


def awaited(connection: Connection, batch_id: int) -> str | None:
    """What a batch waits for, in words."""
    theirs = connection.execute(select(waves).where(waves.c.batch_id == batch_id).order_by(waves.c.created_at)).all()
    if not theirs:
        return None
    named = ", ".join(wave.remote_id or "not yet created" for wave in theirs[:3]) + ", ..." * (len(theirs) > 3)
    models = ", ".join(dict.fromkeys(json.loads(wave.model)["name"] for wave in theirs))
    since = f"{datetime.fromtimestamp(theirs[0].created_at, UTC):%Y-%m-%d %H:%M} UTC"
    trouble = next((f"; {wave.error}" for wave in theirs if wave.error), "")
    count = plural(sum(wave.size for wave in theirs), "call")
    return f"{count} in the batch API of {models} since {since} ({named}){trouble}"
