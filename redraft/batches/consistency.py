"""Refusing a job whose fields contradict each other or its workspace, before it costs anything."""

from pathlib import Path

from redraft.schemas.check_spec import has_pytest
from redraft.schemas.errors import InputError
from redraft.schemas.job import Job
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard
from redraft.workspace.patterns import matches_any, patterns_in, tidy, within

PATH_RULES = ("editable", "forbidden", "hidden", "unprotect")


def fit_to(job: Job, folder: Path, workspace: Workspace) -> Job:
    """Turn the job's phrases and typed paths into patterns, and refuse those that cannot mean what they say."""
    paths = workspace.manifest
    rules = {name: list(map(tidy, getattr(job, name))) for name in PATH_RULES}
    rules["forbidden"] = [pattern for entry in job.forbidden for pattern in patterns_in(entry, paths)]
    rules = {name: [within(folder, pattern, paths) for pattern in patterns] for name, patterns in rules.items()}
    for pattern in rules["hidden"]:
        if not pattern.startswith("!") and not matches_any(pattern, paths):
            raise InputError(f"hidden: {pattern!r} matches no file in {job.workspace}, so it would hide nothing")
    job = job.model_copy(update=rules)
    guard = Guard(job, workspace)
    if not job.answer_file:
        return job
    path = guard.resolve(job.answer_file)
    if not path or guard.hides(path) or workspace.text(path) is None or matches_any(f"/{path}/", paths):
        raise InputError(f"answer_file: {job.answer_file!r} must be a text file inside the workspace, and not hidden")
    if objection := guard.objection(path):
        raise InputError(f"answer_file: {path} may not change, since {objection}; see `unprotect`")
    return job.model_copy(update={"answer_file": path})


def require_consistency(job: Job) -> None:
    if not job.workspace:
        needy = [name for name in ("answer_file", *PATH_RULES) if getattr(job, name)]
        if needy or job.answer == "edits":
            hint = "; to forbid words, use a text check's `banned`" if job.forbidden else ""
            raise InputError(f"{needy[0] if needy else 'answer: edits'} needs a workspace{hint}")
    if job.answer == "edits" and job.answer_file:
        raise InputError("with answer_file the answer is that file's text, so leave `answer: edits` out")
    if job.answer == "edits" and job.draft is not None:
        raise InputError("a draft in a workspace needs answer_file, to say which file it is")
    if job.answer != "edits" and not job.answer_file and has_pytest(job.check):
        raise InputError(f"the tests would never see a {job.answer} answer; name the file it goes to in answer_file")
