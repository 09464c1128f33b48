"""The stages, and the moves with which a step can end."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from redraft.schemas.result import Reason, Status


class Queue(StrEnum):
    """Separate queues keep the supervisor from waiting behind slow work."""

    MODEL = "model"
    CHECK = "check"
    CONTROL = "control"


class Stage(StrEnum):
    ACT = "act"
    CHECK = "check"
    REFLECT = "reflect"
    FIX = "fix"
    SUPERVISE = "supervise"

    @property
    def queue(self) -> Queue:
        return _QUEUES.get(self, Queue.MODEL)


_QUEUES = {Stage.CHECK: Queue.CHECK, Stage.SUPERVISE: Queue.CONTROL}


@dataclass(frozen=True)
class Run:
    stage: Stage
    why: str = ""
    # For a step that does not belong on its stage's own queue, such as a check that calls a model.
    queue: Queue | None = None

    def __str__(self) -> str:
        return self.stage


@dataclass(frozen=True)
class Backoff:
    """Run a stage again after a wait."""

    stage: Stage
    seconds: float
    why: str
    queue: Queue | None = None

    def __str__(self) -> str:
        return Reason.BACKOFF


@dataclass(frozen=True)
class Pause:
    """Pause the job's batch. When it resumes, the job goes on with this stage."""

    stage: Stage
    why: str

    def __str__(self) -> str:
        return Reason.PAUSED


@dataclass(frozen=True)
class Wait:
    """Wait for a person or for child jobs, holding no place. The job then goes on with this stage."""

    stage: Stage
    reason: Reason
    why: str

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class End:
    status: Status
    reason: Reason | None
    why: str

    def __str__(self) -> str:
        return self.status


Move = Run | Backoff | Pause | Wait | End


class Message(NamedTuple):
    """Wakes a worker. Only the job's id and the step's number travel; the rest says where to."""

    job_id: str
    step: int
    stage: Stage
    queue: Queue
