"""A reply as the kind of answer that its job asks for."""

from collections.abc import Callable, Collection, Sequence

from redraft.answers.errors import unusable
from redraft.answers.json_reply import find_json
from redraft.answers.permission import refusal_of, require_permission
from redraft.answers.prose import read_prose
from redraft.schemas.history import Answer
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard


def read_answer(
    reply: str,
    job: Job,
    workspace: Workspace | None,
    base: Answer | None,
    *,
    shown_whole: Callable[[str], bool] = lambda _: True,
    test_files: Collection[str] = (),
    findings: Sequence[Finding] = (),
) -> Answer:
    """Read a reply to a prompt that showed `base` and `findings`. `test_files` ran at the baseline. Raises Unusable."""
    if not reply.strip():
        raise unusable("The reply is empty.")
    if job.answer == "json":
        return as_answer(find_json(reply), job, workspace)
    if not workspace or not (job.answer == "edits" or job.answer_file):
        return Answer(text=read_prose(reply, job, base, findings))
    # Late, since they are slow to import and most jobs have no workspace.
    from redraft.answers.edits import read_edits, read_file
    from redraft.answers.rewrite import Files

    guard, base = Guard(job, workspace, test_files), base or Answer(text="")
    if job.answer == "edits" or not job.answer_file:
        return read_edits(reply, guard, workspace, base, shown_whole)
    text, left_out = read_file(reply, job.answer_file, guard, Files(workspace, base.files, shown_whole))
    return as_answer(text, job, workspace).model_copy(update={"left_out": left_out})


def as_answer(text: str, job: Job, workspace: Workspace | None) -> Answer:
    if workspace and job.answer_file:
        path = job.answer_file
        return Answer(text=text, files={path: text}, bases={path: workspace.digest_of(path)})
    return Answer(text=text)


def changed_since(answer: Answer, workspace: Workspace | None) -> str | None:
    """A file that it edits, and that is no longer as it was."""
    return next((path for path, base in answer.bases.items() if workspace and workspace.digest_of(path) != base), None)


def carried_over(answer: Answer, job: Job, workspace: Workspace | None) -> Answer:
    """An answer from an earlier round, if it fits the job as it is now. Raises Unusable."""
    if not workspace:
        return answer
    guard = Guard(job, workspace)
    if job.answer == "edits":
        require_permission(dict.fromkeys([*answer.deleted, *answer.renamed], "") | answer.files, guard)
    if path := changed_since(answer, workspace):
        raise unusable("The file has changed since this answer was written.", path)
    # The model must not be told to keep off a file that the job has since opened.
    left_out = [finding for finding in answer.left_out if refusal_of(finding.where or "", guard)]
    return answer.model_copy(update={"left_out": left_out})
