"""The tables. Times are seconds since 1970 by the database's clock. A change here needs a migration."""

from decimal import Decimal
from typing import Any

from sqlalchemy import BigInteger, Connection, Double, Index, LargeBinary, event, text
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from redraft.schemas.columns import AnyText, Json, Usd

# Stored under the name that it was released with, which users' own queries may hold.
_WORKER_GROUP = {"name": "crew", "key": "worker_group"}


class Row(SQLModel, registry=registry()):
    """A registry of our own keeps these tables out of the host program's `SQLModel.metadata`."""

    model_config = SQLModel.model_config | {"defer_build": True}


def _sparse_index(column: str) -> Index:
    """Of the jobs that have a value there, so that the others pay nothing for it."""
    index = Index(f"ix_redraft_jobs_{column}", column)

    # Not as `postgresql_where`, which would import that dialect at every start.
    @event.listens_for(index, "before_create")
    def restrict(_: Index, connection: Connection, **__: Any) -> None:
        index.dialect_options[connection.dialect.name]["where"] = text(f"{column} IS NOT NULL")

    return index


class UsageRow(Row):
    input_tokens: int = Field(default=0, sa_type=BigInteger)
    output_tokens: int = Field(default=0, sa_type=BigInteger)
    cache_write_tokens: int = Field(default=0, sa_type=BigInteger)
    cache_read_tokens: int = Field(default=0, sa_type=BigInteger)
    # Null once any call had no known price.
    cost_usd: Decimal | None = Field(default=None, sa_type=Usd)


class DatabaseRow(Row, table=True):
    """The one row about the database itself."""

    __tablename__ = "redraft_database"

    identity: str = Field(primary_key=True)
    last_cursor: int = Field(sa_type=BigInteger)
    # Where a SQLite file was last opened, which shows when it has been moved.
    folder: str | None = Field(sa_type=AnyText)


class BatchRow(Row, table=True):
    __tablename__ = "redraft_batches"

    id: int = Field(primary_key=True)
    name: str = Field(unique=True, sa_type=AnyText)
    # The job file that the batch is named after.
    file: str | None = Field(unique=True, sa_type=AnyText)
    # The fleet, or one embedded worker.
    worker_group: str = Field(index=True, sa_column_kwargs=_WORKER_GROUP)
    # False while a file's jobs are still being added.
    sealed: bool
    # Why it is paused, if it is.
    paused: str | None = Field(sa_type=AnyText)
    # A step that began before this cannot pause it.
    resumed_at: float | None = Field(sa_type=Double)
    max_usd: Decimal | None = Field(sa_type=Usd)
    # By all jobs that it ever had, replaced ones too.
    spent_usd: Decimal = Field(default=Decimal(0), sa_type=Usd)
    created_at: float = Field(sa_type=Double)


class JobFileRow(Row, table=True):
    """A file that some of a batch's jobs were read from."""

    __tablename__ = "redraft_job_files"

    batch_id: int = Field(primary_key=True, foreign_key="redraft_batches.id")
    path: str = Field(primary_key=True, sa_type=AnyText)
    host: str | None = Field(sa_type=AnyText)
    # It and all that it names, which no results may overwrite.
    inputs: list[str] = Field(sa_type=Json)
    # Its first tasks' digests, by which it is known after a move.
    sample: list[str] = Field(sa_type=Json)
    # Null once all of its jobs are in. In the past if whoever added them has stopped short.
    adding_until: float | None = Field(sa_type=Double)


class JobRow(UsageRow, table=True):
    __tablename__ = "redraft_jobs"
    __table_args__ = (
        Index("ix_redraft_jobs_match", "batch_id", "match", unique=True),
        Index("ix_redraft_jobs_listing", "batch_id", "position"),
        Index("ix_redraft_jobs_line", "status", "batch_id", "rank", "position"),
        *map(_sparse_index, ("reason", "parent_id", "root_id")),
    )

    id: str = Field(primary_key=True)
    batch_id: int = Field(foreign_key="redraft_batches.id")
    # The job's own `id`, and the `key` that it was submitted with.
    name: str | None = Field(index=True, sa_type=AnyText)
    key: str | None = Field(unique=True, sa_type=AnyText)
    # What a later submission knows it by. Null once another job has taken its place.
    match: str | None
    # Its place in the batch's results. Null for a child, and once it has left its file.
    position: int | None = Field(sa_type=BigInteger)
    # The job file that lists it, and the digest that file had.
    file: str | None = Field(sa_type=AnyText)
    file_digest: str | None
    # Minus the priority, so that one ascending index gives the order of admission.
    rank: int
    # For a child: the job that started it, and the submitted job that all of its family stems from.
    parent_id: str | None
    root_id: str | None

    spec: dict[str, Any] = Field(sa_type=Json)
    workspace_id: str | None = Field(foreign_key="redraft_workspaces.id")
    task_digest: str
    check_digest: str

    status: str
    reason: str | None
    detail: str | None = Field(sa_type=AnyText)
    history: dict[str, Any] = Field(sa_type=Json)
    attempts: int = 0
    # The known costs, which `cost_usd` stops showing once one is unknown.
    spent_usd: Decimal = Field(default=Decimal(0), sa_type=Usd)
    created_at: float = Field(sa_type=Double)
    finished_at: float | None = Field(sa_type=Double)
    cursor: int | None = Field(unique=True, sa_type=BigInteger)

    # The next step.
    step: int
    stage: str
    queue: str
    # The claim on the job.
    token: str | None
    worker: str | None
    lost_leases: int = 0
    # Whether its last call met a transient error.
    is_failing: bool | None
    # When the rescuer next has business here: a lease or a backoff ends, or a message is overdue.
    due_at: float | None = Field(sa_type=Double)
    sent_at: float | None = Field(sa_type=Double)


class StepRow(UsageRow, table=True):
    __tablename__ = "redraft_steps"

    job_id: str = Field(primary_key=True, foreign_key="redraft_jobs.id", ondelete="CASCADE")
    number: int = Field(primary_key=True)
    stage: str
    attempt: int
    worker: str
    started_at: float = Field(sa_type=Double)
    seconds: float = Field(sa_type=Double)
    model: str | None = Field(sa_type=AnyText)
    decision: str
    why: str = Field(sa_type=AnyText)
    # The rest of the Step: prompt, reply, answer, signal and so on.
    body: dict[str, Any] = Field(sa_type=Json)


class ReservationRow(Row, table=True):
    """The worst case of a call that is under way, or of the part of its cost that will never be known."""

    __tablename__ = "redraft_reservations"

    token: str = Field(primary_key=True)
    job_id: str = Field(foreign_key="redraft_jobs.id", index=True)
    batch_id: int = Field(index=True)
    usd: Decimal = Field(sa_type=Usd)


class CallRow(Row, table=True):
    """A model call that goes through a provider's batch API. See store/waves.py."""

    __tablename__ = "redraft_calls"
    __table_args__ = (Index("ix_redraft_calls_line", "state", "batch_id", "usd"),)

    id: str = Field(primary_key=True)
    job_id: str = Field(index=True)
    root_id: str = Field(index=True)
    batch_id: int
    step: int
    prompt: str
    model: str = Field(sa_type=AnyText)
    url: str
    max_tokens: int
    state: str
    wave_id: str | None = Field(index=True)
    # False once its job has made another.
    is_wanted: bool
    # Under a cap its worst case; once it is done, its cost.
    usd: Decimal = Field(sa_type=Usd)
    created_at: float = Field(sa_type=Double)
    # The request's bytes, as it is sent.
    size: int
    # As JSON: the packed request until the provider has it, and then the result.
    content: bytes = Field(sa_type=LargeBinary)


class WaveRow(Row, table=True):
    """Calls that are one batch at a provider."""

    __tablename__ = "redraft_waves"

    id: str = Field(primary_key=True)
    batch_id: int
    model: str = Field(sa_type=AnyText)
    size: int
    created_at: float = Field(sa_type=Double)
    # From this moment on, it may exist at the provider.
    tried_at: float | None = Field(sa_type=Double)
    remote_id: str | None = Field(sa_type=AnyText)
    is_cancelled: bool
    # The claim on it, and when that ends or it is next due for a look.
    token: str | None
    due_at: float = Field(sa_type=Double)
    error: str | None = Field(sa_type=AnyText)
    failing_since: float | None = Field(sa_type=Double)


class ServiceRow(Row, table=True):
    """A model, a source's host, a tool or a check: when it may next be called, and how it has been doing."""

    __tablename__ = "redraft_services"

    name: str = Field(primary_key=True, sa_type=AnyText)
    next_request_at: float = Field(default=0, sa_type=Double)
    next_tokens_at: float = Field(default=0, sa_type=Double)
    line_ends_at: float = Field(default=0, sa_type=Double)
    held_until: float = Field(default=0, sa_type=Double)

    # Transient errors since its last reply, and when the first and the last of them came.
    errors: int = 0
    down_since: float = Field(default=0, sa_type=Double)
    failed_at: float = Field(default=0, sa_type=Double)
    # When the call began that last put an end to its errors.
    answered_at: float = Field(default=0, sa_type=Double)
    # The most errors in a row that were taken for a job's own before it got a reply after all.
    most_survived: int = 0

    # At its last 429: the time that was set between calls, and after how long their rate doubles.
    throttled_at: float = Field(default=0, sa_type=Double)
    gap_seconds: float = Field(default=0, sa_type=Double)
    doubling_seconds: float = Field(default=0, sa_type=Double)


class WorkerRow(Row, table=True):
    __tablename__ = "redraft_workers"

    id: str = Field(primary_key=True)
    worker_group: str = Field(sa_column_kwargs=_WORKER_GROUP)
    host: str
    pid: int
    # Steps it runs at once, by queue, and the checks and tools that it has loaded.
    slots: dict[str, int] = Field(sa_type=Json)
    checks: list[str] = Field(sa_type=Json)
    alive_until: float = Field(sa_type=Double)


class WorkspaceRow(Row, table=True):
    __tablename__ = "redraft_workspaces"

    id: str = Field(primary_key=True)
    # Each path's digest, size and kind.
    manifest: dict[str, Any] = Field(sa_type=Json)
    stored_at: float = Field(sa_type=Double)


class BlobRow(Row, table=True):
    """A workspace's file, or a long text from a job or a step."""

    __tablename__ = "redraft_blobs"

    digest: str = Field(primary_key=True)
    content: bytes = Field(sa_type=LargeBinary)


class BlobUseRow(Row, table=True):
    """A blob that a job's row or one of its steps names. Pruning spares it."""

    __tablename__ = "redraft_blob_uses"

    job_id: str = Field(primary_key=True, foreign_key="redraft_jobs.id", ondelete="CASCADE")
    digest: str = Field(primary_key=True, index=True)


class EffectRow(Row, table=True):
    """A call that has used up its approval in advance, for a submitted job and all of its descendants."""

    __tablename__ = "redraft_effects"

    root_id: str = Field(primary_key=True, foreign_key="redraft_jobs.id", ondelete="CASCADE")
    call: str = Field(primary_key=True)
    # The step that got the approval, and that gets it again if it is interrupted before the call.
    holder: str


class MemoryRow(Row, table=True):
    """A note or a lesson that outlasts its job."""

    __tablename__ = "redraft_memories"

    # A digest of its name and text, so that a step that runs twice stores it once.
    id: str = Field(primary_key=True)
    name: str = Field(index=True, sa_type=AnyText)
    kind: str
    text: str = Field(sa_type=AnyText)
    importance: int
    job_id: str
    created_at: float = Field(sa_type=Double)
    # Filled in when it is first searched, by the embedding model named here.
    embedder: str | None = Field(sa_type=AnyText)
    vector: bytes | None = Field(sa_type=LargeBinary)


class TallyRow(Row, table=True):
    """What a report has counted in one span of the feed. Any row may be deleted: it is then counted again."""

    __tablename__ = "redraft_tallies"

    # 0 for all batches together.
    batch_id: int = Field(primary_key=True)
    span: int = Field(primary_key=True, sa_type=BigInteger)
    # How it was counted, and how the span stood then.
    method: int
    jobs: int
    last_cursor: int = Field(sa_type=BigInteger)
    amendments: int = Field(sa_type=BigInteger)
    counts: list[Any] = Field(sa_type=Json)


class AmendmentRow(Row, table=True):
    """How often a finished job was given another spec, dropped from its batch or listed again. A trigger writes it."""

    __tablename__ = "redraft_amendments"

    cursor: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    times: int


class ComparisonRow(Row, table=True):
    """What all comparisons of one job file share."""

    __tablename__ = "redraft_comparisons"

    file: str = Field(primary_key=True, sa_type=AnyText)
    max_usd: Decimal | None = Field(sa_type=Usd)


metadata = Row.metadata
database = metadata.tables["redraft_database"]
batches = metadata.tables["redraft_batches"]
job_files = metadata.tables["redraft_job_files"]
jobs = metadata.tables["redraft_jobs"]
steps = metadata.tables["redraft_steps"]
reservations = metadata.tables["redraft_reservations"]
calls = metadata.tables["redraft_calls"]
waves = metadata.tables["redraft_waves"]
services = metadata.tables["redraft_services"]
workers = metadata.tables["redraft_workers"]
workspaces = metadata.tables["redraft_workspaces"]
blobs = metadata.tables["redraft_blobs"]
blob_uses = metadata.tables["redraft_blob_uses"]
effects = metadata.tables["redraft_effects"]
memories = metadata.tables["redraft_memories"]
tallies = metadata.tables["redraft_tallies"]
amendments = metadata.tables["redraft_amendments"]
comparisons = metadata.tables["redraft_comparisons"]
