"""What a stage is handed."""

from dataclasses import dataclass

from redraft.models.providers import Models
from redraft.schemas.deadline import Deadline
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.moves import Queue
from redraft.schemas.step import Step
from redraft.settings import Settings
from redraft.workspace.files import Workspace


@dataclass(frozen=True)
class Work:
    """A stage changes `history` and fills `step` in. Both are saved, even when it raises."""

    job: Job
    history: History
    step: Step
    workspace: Workspace | None
    models: Models
    settings: Settings
    deadline: Deadline
    queue: Queue
