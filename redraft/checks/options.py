"""The base of a built-in check's options, through which the rest of Redraft learns about that check."""

from pathlib import Path
from typing import Any, ClassVar, Self

from redraft.checks.context import CheckContext
from redraft.checks.values import walk
from redraft.schemas import exact_json
from redraft.schemas.fields import Form
from redraft.schemas.job import Job
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.signal import Finding
from redraft.workspace.files import Workspace


class Options(Form):
    # Makes JSON the job's kind of answer.
    needs_json: ClassVar[bool] = False
    # It reads the sources' text, so a scan needs OCR.
    needs_text: ClassVar[bool] = False

    def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
        """At submission: the options to store, with files under `base` read in. Raises InputError."""
        return self

    def files(self) -> list[str]:
        """Those that `prepared` reads in."""
        return []

    def describe(self) -> str:
        """What the prompt says of the check. Without this it gives only the check's name."""
        schema = self.answer_schema()
        return "" if schema is None else f"The answer must be valid by this JSON Schema: {exact_json.dumps(schema)}"

    def answer_schema(self) -> Any:
        """The JSON Schema that the check holds an answer to, if any."""
        return None

    def declares(self) -> set[str]:
        """The names of the fields, at any depth, that its schema lists."""
        return {str(place[-1]) for place, _ in walk(self.answer_schema()) if place[-2:-1] == ("properties",)}

    def reads(self) -> set[str]:
        """The names of fields that it looks for, and that structured output must therefore not shut out."""
        return set()

    def models(self) -> list[NamedModel]:
        """The models that it names, beyond the job's own."""
        return []

    def require_working_setup(self, context: CheckContext, findings: list[Finding]) -> None:
        """Given what it found at the baseline. Raises Permanent if no answer could mend that."""

    @property
    def lists_tests(self) -> bool:
        """Whether attempts are held to the tests that it finds at the baseline."""
        return False

    @property
    def has_judge(self) -> bool:
        """Whether it may call a model, and so runs on the model queue."""
        return bool(self.models())
