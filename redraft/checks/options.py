"""The base of a built-in check's options, through which the rest of Redraft learns about that check."""

from pathlib import Path
from typing import ClassVar, Self

from redraft.schemas.fields import Form
from redraft.schemas.job import Job
from redraft.workspace.files import Workspace


class Options(Form):
    # Makes JSON the job's kind of answer.
    needs_json: ClassVar[bool] = False

    def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
        """At submission: the options to store, with files under `base` read in. Raises InputError."""
        return self

    def describe(self) -> str:
        """What the prompt says of the check. Without this it gives only the check's name."""
        return ""
