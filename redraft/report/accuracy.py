"""Answers against their rows' expected values: what a job adds to a tally, and the figures that come of it."""

from redraft.report.figures import Accuracy, Rate, WrongAnswer
from redraft.report.grades import grade
from redraft.report.tally import Tally
from redraft.schemas.history import Attempt
from redraft.schemas.result import Status
from redraft.schemas.text import one_line, storable
from redraft.store.comparisons import ComparedJob
from redraft.store.finished import FinishedJob

# How many jobs each list names, and how many different fields a tally keeps.
KEPT = 50


def count(tally: Tally, job: FinishedJob | ComparedJob, attempts: list[Attempt], column: str | None) -> None:
    first = attempts[0]
    final = job.history.best or first
    if job.spec["answer"] == "edits":
        tally.add("ungraded", edits=1)
        return
    texts = [attempt.answer.text if attempt.answer else None for attempt in (first, final)]
    if not (grades := grade(job.spec["row"], job.spec["answer"], texts[:1] if first is final else texts, column)):
        tally.add("ungraded", empty=1)
        return
    before, after, passed = grades[0], grades[-1], job.status == Status.PASSED
    was, now = all(before.values()), all(after.values())
    wrong = [field for field, right in after.items() if not right]
    worse = [field for field in wrong if before[field]]
    tally.add("accuracy", jobs=1, first=was, final=now, mended=now and not was, broken=was and not now)
    tally.add("accuracy", passed=passed, wrong_passes=passed and not now, went_on=len(attempts) > 1, worse=bool(worse))
    for field in filter(None, after):
        tally.add("field", _short(field), jobs=1, first=before[field], final=after[field], worse=field in worse)
    for kind, fields in {"wrong_pass": wrong if passed else [], "made_worse": worse}.items():
        if fields:
            tally.add(kind, job.name or "", job.job_id, *map(_short, filter(None, fields[:KEPT])), jobs=1)


def _short(field: str) -> str:
    return storable(one_line(field, 160))


def trim(tally: Tally) -> None:
    for kind in ("field", "wrong_pass", "made_worse"):
        tally.trim(kind, KEPT, most="jobs")


def figures(tally: Tally, column: str | None) -> Accuracy | None:
    """None if no column was asked for, and no row has a usual one."""
    row, fields = tally.row("accuracy"), {name: field for (name,), field in tally.rows("field")}
    if not row and column is None:
        return None
    return Accuracy(
        first=Rate(count=row["first"], of=row["jobs"]),
        final=Rate(count=row["final"], of=row["jobs"]),
        wrong_passes=Rate(count=row["wrong_passes"], of=row["passed"]),
        mended=row["mended"],
        broken=row["broken"],
        made_worse=Rate(count=row["worse"], of=row["went_on"]),
        fields={name: Rate(count=field["final"], of=field["jobs"]) for name, field in fields.items()},
        fields_first={name: Rate(count=field["first"], of=field["jobs"]) for name, field in fields.items()},
        fields_made_worse={name: field["worse"] for name, field in fields.items()},
        wrong_pass_jobs=_listed(tally, "wrong_pass"),
        made_worse_jobs=_listed(tally, "made_worse"),
        left_out=dict(sorted(tally.row("ungraded").items())),
    )


def _listed(tally: Tally, kind: str) -> list[WrongAnswer]:
    keys = [key for key, _ in tally.rows(kind)[:KEPT]]
    return [WrongAnswer(id=name or None, job_id=job_id, fields=fields) for name, job_id, *fields in keys]
