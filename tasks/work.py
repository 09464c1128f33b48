"""What a stage is handed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from redraft.checks.pytest.record import files_of_tests
from redraft.models.providers import Models
from redraft.schemas.deadline import Deadline
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.moves import Queue
from redraft.schemas.step import Step
from redraft.settings import Settings
from redraft.store.database import Database
from redraft.store.retries import with_retries
from redraft.tasks.service_calls import ServiceCalls
from redraft.workspace.files import Workspace

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Work:
    """A stage changes `history` and fills `step` in. Both are saved, even when it raises."""

    job: Job
    history: History
    step: Step
    workspace: Workspace | None
    models: Models
    services: ServiceCalls
    settings: Settings
    deadline: Deadline
    queue: Queue
    # Only for `store`.
    db: Database
    job_id: str
    token: str

    def store(self, function: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """A stage's one way to the database. It waits for that, since a stage may be half done and cannot go back."""
        return with_retries(self.deadline, partial(function, self.db, *args, **kwargs))

    @property
    def model(self) -> NamedModel:
        """The model for the attempt that is being made."""
        return self.job.model_for(self.history.ladder_place)

    @property
    def test_files(self) -> set[str]:
        """The files in which the baseline found tests, whatever their names."""
        verdicts = self.history.baseline.verdicts if self.history.baseline else []
        return {path for verdict in verdicts if not verdict.advisory for path in files_of_tests(verdict.facts)}
