"""The `grounded` check: what was extracted appears in the source, so no sum is closed with an invented figure."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from redraft.checks import registry
from redraft.checks.context import CheckContext, CheckReport, score_rules
from redraft.checks.grounded import paths
from redraft.checks.grounded.evidence import Evidence
from redraft.checks.grounded.paths import ABSENT, FieldPath
from redraft.checks.options import Options
from redraft.checks.registry import check
from redraft.checks.values import Place, dotted, is_number, shown, walk
from redraft.checks.verdicts import MAX_FINDINGS
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, unknown
from redraft.schemas.fields import OneOrMore
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding
from redraft.workspace.files import Workspace

_Labels = Annotated[OneOrMore[Annotated[str, Field(pattern=r"[^\s,;-]", max_length=100)]], Field(min_length=1)]


class GroundedOptions(Options):
    needs_json = True
    needs_text = True

    source: str | None = None
    fields: OneOrMore[FieldPath] = Field(default=["*"], min_length=1)
    near: dict[FieldPath, _Labels] = {}
    unsigned: OneOrMore[FieldPath] = []

    @model_validator(mode="after")
    def _require_checked_fields(self) -> Self:
        for option, named in (("near", self.near), ("unsigned", self.unsigned)):
            for path in named:
                if not any(paths.overlap(path, field) for field in self.fields):
                    raise ValueError(f"`{option}` is for what `fields` lists: {unknown('field', path, self.fields)}")
        return self

    def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
        if not job.sources:
            raise InputError("the grounded check needs the document under the job's `sources`")
        if self.source is not None and self.source not in job.sources:
            raise InputError(f"check 'grounded': {unknown('source', self.source, job.sources)}")
        declared = _declared(job) if self.near else set()
        for name in (name for path in self.near for name in paths.names(path)):
            if name not in declared and get_close_matches(name, declared, cutoff=0.8):
                raise InputError(f"check 'grounded': `near` has an {unknown('field', name, declared)}")
        return self

    def describe(self) -> str:
        which = "Every value" if self.fields == ["*"] else f"The values of {', '.join(self.fields)}"
        beside = [f" Take {path} from beside {' or '.join(map(shown, labels))}." for path, labels in self.near.items()]
        return f"{which} must appear in {self.title}. Do not work one out or make one up.{''.join(beside)}"

    def reads(self) -> set[str]:
        return {name for path in (*self.fields, *self.near) for name in paths.names(path)}

    @property
    def title(self) -> str:
        return "the sources" if self.source is None else f"the source {self.source!r}"


@check
def grounded(context: CheckContext, options: GroundedOptions) -> CheckReport:
    answer = exact_json.loads(context.answer.text)
    sources = [source for name, source in context.job.sources.items() if options.source in (None, name)]
    evidence = Evidence(sources, options.title, [label for labels in options.near.values() for label in labels])
    values = {place: value for path in (*options.fields, *options.near) for place, value in paths.select(answer, path)}
    near = _labels_by_place(answer, options.near)
    unsigned = {place for path in options.unsigned for place, _ in paths.select(answer, path)}
    # Where a schema lists a field, it is for the schema to say whether it may be left out.
    declared = _declared(context.job)
    # But labels for `amount`, where the answer has `items.0.amount`, must not go unused in silence.
    given = {place[-1] for place, _ in walk(answer) if place}

    findings: list[Finding] = []
    held = 0
    for place, value in values.items():
        context.deadline.raise_if_abandoned()
        labels = near.get(place, ())
        if value is ABSENT and (place[-1] not in declared or (labels and len(place) == 1 and place[-1] in given)):
            message = f"This field is missing. Take it from {options.title}, or give null if it is not there."
            findings.append(Finding(message=message, where=dotted(place)))
        elif not (is_number(value) or (isinstance(value, str) and value.strip())):
            continue
        elif evidence.holds(value, labels, unsigned=place in unsigned):
            held += 1
        else:
            message = evidence.refusal(value, labels)
            # Advice takes a search, which is wasted on findings that nobody is shown.
            if len(findings) < MAX_FINDINGS:
                message += f" {evidence.advice(value, labels, _name(place))}"
            findings.append(Finding(message=message, where=dotted(place), found=shown(value)))
    if not findings and not held:
        wanted = "any field" if options.fields == ["*"] else ", ".join(options.fields)
        return CheckReport([Finding(message=f"The answer has no value for {wanted}.")])
    return score_rules([*findings, *[None] * held])


def _labels_by_place(answer: Any, near: dict[str, list[str]]) -> dict[Place, tuple[str, ...]]:
    """Where two paths cover a value, the longer one's labels count."""
    ordered = sorted(near, key=lambda path: (len(paths.keys(path)), len(paths.names(path))))
    return {place: tuple(near[path]) for path in ordered for place, _ in paths.select(answer, path)}


def _declared(job: Job) -> set[str]:
    return {name for spec in job.check for name in registry.built_in_options(spec).declares()}


def _name(place: Place) -> str:
    return next((key for key in reversed(place) if isinstance(key, str)), "")
