"""Taking jobs in, and matching them with those that their batch already has."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, literal_column, select, update
from sqlalchemy.exc import IntegrityError

from redraft.schemas.errors import InputError
from redraft.schemas.exact_json import exact, hashable
from redraft.schemas.history import History
from redraft.schemas.job import Job, with_checks
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.moves import Stage
from redraft.schemas.result import UNFINISHED, Status, Usage
from redraft.schemas.tables import jobs
from redraft.store import blobs, budgets, families, matches, states, waves
from redraft.store.batches import Batch
from redraft.store.clock import NOW
from redraft.store.database import AnyRow, Database
from redraft.store.job_control import next_round
from redraft.store.locks import lock_batches
from redraft.store.packer import Document, Packer, SourceFile

_TAKEN_OUT = "it was taken out of its job file"
_KNOWN = (
    select(*jobs.c["id", "match", "position", "detail", "task_digest", "check_digest"])
    .where(matches.IS_MATCHED)
    .with_for_update()
)
# What all new jobs have alike is written into the statement, where it is not converted and bound for each.
_FRESH = {"status": Status.QUEUED, "step": 1, **states.at_stage(Stage.SUPERVISE)} | dict.fromkeys(
    (*Usage.model_fields, "cost_usd", "spent_usd", "attempts", "lost_leases"), 0
)
_ADD = insert(jobs).values(created_at=NOW, **{name: literal_column(f"'{value}'") for name, value in _FRESH.items()})
_LAST_POSITION = select(func.max(jobs.c.position)).where(jobs.c.batch_id == bindparam("batch"))


class BuiltJob(NamedTuple):
    """A job as it is stored: its defaults filled in, its sources read and its workspace saved."""

    spec: Document
    history: Document
    workspace_id: str | None
    # A change to the first starts the job anew; one to the second has its answer checked again.
    task_digest: str
    check_digest: str
    # Those that must be callable before the job starts.
    models: list[NamedModel]
    runs_code: bool
    # If a file lists it: what a later run knows it by, and its place there.
    match: str = ""
    position: int = 0
    # The blobs that its sources name.
    files: tuple[SourceFile, ...] = ()


def add(db: Database, batch: Batch, page: Sequence[BuiltJob], key: str | None = None) -> list[str]:
    """Add jobs with different ids, or one with a key, and return their ids; for an id or key seen before, the first's.

    That job is checked again if its checks' code or its workspace has changed.
    """
    try:
        with db.write() as connection, blobs.packing(db, connection) as pack:
            lock_batches(connection, [batch.id])
            if key is not None and (first := _first(connection, jobs.c.key == key)):
                return [_again(connection, pack, first, page[0], f"the key {key!r}")]
            return _add_unless_known(connection, pack, batch, page, key)
    except IntegrityError:
        # Another process has just put this key into another batch, whose lock we did not hold.
        with db.read() as connection:
            if key is None or not (first := _first(connection, jobs.c.key == key)):
                raise
        return [_same_job(first, page[0], f"the key {key!r}")]


def add_listed(db: Database, batch: Batch, page: Sequence[BuiltJob], file: str, file_digest: str) -> None:
    """Bring a batch into line with some of its file's jobs."""
    with db.write() as connection, blobs.packing(db, connection) as pack:
        lock_batches(connection, [batch.id])
        wanted = {"batch": batch.id, "matches": [built.match for built in page]}
        known = {row.match: row for row in connection.execute(_KNOWN, wanted)}
        new_rows, kept, replaced, specs = [], [], [], {}
        for built in page:
            listing = {"match": built.match, "position": built.position, "file": file, "file_digest": file_digest}
            old = known.get(built.match)
            if not old or old.task_digest != built.task_digest:
                new_rows.append(_new_row(pack, batch, built) | listing)
                replaced += [old.id] if old else []
            elif needs_new_round(old, built):
                _reopen(connection, pack, old.id, built, listing)
            else:
                spec = pack.spec(old.id, built.spec, built.history)
                kept.append({"job": old.id, "spec": spec, "rank": _rank(built), **listing})
                specs[old.id] = built.spec
        if kept:
            waves.hold_for_new_caps(connection, specs)
            connection.execute(update(jobs).where(jobs.c.id == bindparam("job")), kept)
            families.pass_down(connection, pack, specs)
        _unlist(connection, jobs.c.id.in_(replaced), "its task changed, so it started anew", match=None)
        if new_rows:
            connection.execute(_ADD, new_rows)


def needs_new_round(old: AnyRow, built: BuiltJob) -> bool:
    return old.check_digest != built.check_digest or (old.position is None and old.detail == _TAKEN_OUT)


def keeps_correction(old: Document, new: Document) -> bool:
    """Of two specs. What a person answered for one plan, or one set of instructions, says nothing of another."""
    return bool(hashable(exact(_instructions_of(old))) == hashable(exact(_instructions_of(new))))


def unlist_missing(db: Database, batch: Batch, file: str, file_digest: str, count: int) -> None:
    """Take out the jobs that are not among the file's `count`. They keep their match, in case they come back."""
    its_own = (jobs.c.batch_id == batch.id) & (jobs.c.file == file) & states.IS_LISTED
    counts = select(func.count().filter(jobs.c.file_digest == file_digest), func.count()).where(its_own)
    with db.write() as connection:
        lock_batches(connection, [batch.id])
        current, listed = connection.execute(counts).one()
        # Another version of the file has marked some of them as its own, and they would pass for missing.
        if current < count:
            raise InputError(f"another command changed the jobs of {file} while they were submitted; submit it again")
        if current < listed:
            _unlist(connection, its_own & (jobs.c.file_digest != file_digest), _TAKEN_OUT)


def unlist_all(db: Database, batch: Batch) -> None:
    with db.write() as connection:
        lock_batches(connection, [batch.id])
        _unlist(connection, jobs.c.batch_id == batch.id, "its batch was started afresh", match=None)
        budgets.reset_spending(connection, batch.id)


def _first(connection: Connection, *conditions: ColumnElement[bool]) -> AnyRow | None:
    columns = jobs.c["id", "key", "spec", "history", "status", "detail", "task_digest", "check_digest"]
    return blobs.first(connection, select(*columns).where(*conditions))


def _add_unless_known(
    connection: Connection, pack: Packer, batch: Batch, page: Sequence[BuiltJob], key: str | None
) -> list[str]:
    job_ids, rows, last = [], [], connection.scalar(_LAST_POSITION, {"batch": batch.id}) or 0
    for position, built in enumerate(page, last + 1):
        match = matches.by_id(name) if (name := built.spec["id"]) else None
        if match and (first := _first(connection, jobs.c.batch_id == batch.id, jobs.c.match == match)):
            job_ids.append(_again(connection, pack, first, built, f"the id {name!r} in batch {batch.name!r}"))
        else:
            rows.append(_new_row(pack, batch, built) | {"key": key, "match": match, "position": position})
            job_ids.append(str(rows[-1]["id"]))
    if rows:
        connection.execute(_ADD, rows)
    return job_ids


def _again(connection: Connection, pack: Packer, first: AnyRow, built: BuiltJob, label: str) -> str:
    job_id = _same_job(first, built, label)
    if first.check_digest != built.check_digest:
        _reopen(connection, pack, job_id, built, {})
        # A repeated request does not undo that, but a retry must meet the new checks.
        if first.status == Status.CANCELLED:
            families.cancel(connection, [job_id], first.detail)
    elif first.spec["row"].keys() != built.spec["row"].keys():
        spec = pack.spec(job_id, built.spec, built.history)
        connection.execute(update(jobs).where(jobs.c.id == job_id), {"spec": spec})
    return job_id


def _same_job(first: AnyRow, built: BuiltJob, label: str) -> str:
    # The digest passes over a file's name, and over how a later release would read it.
    settled: Document = {"sources": {}} if first.task_digest == built.task_digest else {}
    if (submitted := first.history.get("as_submitted", {})).items() <= built.spec.items():
        settled |= submitted
    stored, given = (_as_compared(spec | settled) for spec in (first.spec, built.spec))
    # A frame that is run again may have gained or lost columns.
    if first.key is None:
        stored["row"], given["row"] = given["row"] | stored["row"], stored["row"] | given["row"]
    if differences := [name for name in given | stored if hashable(given.get(name)) != hashable(stored.get(name))]:
        remedy = f"give this one another {'id or batch' if first.key is None else 'key'}"
        raise InputError(f"{label} belongs to job {first.id}, which differs in {', '.join(differences)}; {remedy}")
    return str(first.id)


def _as_compared(spec: Document) -> Document:
    """With other state, code or timeout it is the same check, and its digest has the answer checked again."""
    job = with_checks(Job.model_validate(spec), lambda one: one.model_copy(update={"type": one.title, "timeout": 0}))
    compared: Document = exact(job.as_stored())
    return compared


def _new_row(pack: Packer, batch: Batch, built: BuiltJob) -> states.Values:
    # Ids that start with the time would index faster, but a random start lets eight characters name a job.
    job_id = secrets.token_hex(16)
    return {"id": job_id, "batch_id": batch.id, "history": pack(job_id, built.history), **_columns(pack, job_id, built)}


def _reopen(connection: Connection, pack: Packer, job_id: str, built: BuiltJob, listing: states.Values) -> None:
    families.cancel_children(connection, [job_id])
    locked = select(*jobs.c["spec", "history", "reason"]).where(jobs.c.id == job_id).with_for_update()
    [old] = blobs.read(connection, locked)
    if not keeps_correction(old.spec, built.spec):
        old.history.pop("correction", None)
    again = pack.row(job_id, next_round(old, History.model_validate(built.history)))
    connection.execute(update(jobs).where(jobs.c.id == job_id), _columns(pack, job_id, built) | listing | again)


def _instructions_of(spec: Document) -> list[object]:
    agents = {name: [agent["instructions"], _instructions_of(agent)] for name, agent in spec["agents"].items()}
    return [[[step["tool"], step["args"]] for step in spec.get("plan", [])], agents]


def _columns(pack: Packer, job_id: str, built: BuiltJob) -> states.Values:
    """Those that say what a job is."""
    if built.files:
        pack.add_files(job_id, built.files)
    return {
        "name": built.spec["id"],
        "spec": pack.spec(job_id, built.spec, built.history),
        "rank": _rank(built),
        "workspace_id": built.workspace_id,
        "task_digest": built.task_digest,
        "check_digest": built.check_digest,
    }


def _rank(built: BuiltJob) -> int:
    return -int(built.spec["priority"])


def _unlist(connection: Connection, which: ColumnElement[bool], why: str, **values: None) -> None:
    """Drop jobs from their batch's results, and cancel the unfinished ones. Their traces stay."""
    dropped = update(jobs).where(which).values(position=None, **values).returning(jobs.c.id, jobs.c.status)
    unfinished = [job.id for job in connection.execute(dropped) if job.status in UNFINISHED]
    families.cancel(connection, unfinished, why)
