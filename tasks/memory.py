"""What a job takes from its lasting memory, and what it leaves there."""

from redraft.agents.recall import recall
from redraft.schemas.conversation import Note
from redraft.schemas.history import Reflection, best_of
from redraft.schemas.text import one_line
from redraft.store import memories
from redraft.tasks.work import Work

PROMOTED_FROM = 7
LESSON_IMPORTANCE = 8

_FINDINGS = 3

# A worker's first search fetches the embedding model.
_DOWNLOAD_SECONDS = 600


def recall_once(work: Work) -> None:
    """Before the first model call, and again at the first failure. Other prompts start as those did."""
    job, inputs, best = work.job, work.history.inputs, work.history.best
    if not job.memory:
        return
    failures = "\n".join(finding.gist for finding in best.signal.findings[:_FINDINGS]) if best else ""
    if inputs.recalled is None or (failures and not inputs.recalled_for_failure):
        own = [failures, *(source.text or "" for source in job.sources.values())]
        with work.services.calling("the embedding model"):
            work.deadline.allow(_DOWNLOAD_SECONDS)
            inputs.recalled = work.store(recall, work.settings, job.memory, job.task, "\n".join(own))
        inputs.recalled_for_failure = bool(failures)


def promote(work: Work, note: Note) -> None:
    if work.job.memory and note.importance >= PROMOTED_FROM:
        work.store(memories.remember, work.job.memory, "note", note.text, note.importance, work.job_id)


def learn(work: Work) -> None:
    """A diagnosis is a guess until its fix has passed."""
    best = None if work.history.correction else work.history.best
    if work.job.memory and best and best.passed and best.reflection and best.reflection.diagnosis:
        lesson = _lesson(work, best.reflection)
        work.store(memories.remember, work.job.memory, "lesson", lesson, LESSON_IMPORTANCE, work.job_id)


def _lesson(work: Work, reflection: Reflection) -> str:
    """With the source and the finding, by which a row is told from others of its template."""
    history = work.history
    texts = (source.text for source in history.inputs.put_into(work.job).sources.values())
    # The diagnosis was of the best attempt so far, which need not be the last.
    diagnosed = best_of([attempt for attempt in (history.saved, *history.attempts) if attempt and attempt.failure])
    failure = diagnosed and diagnosed.failure
    parts = {
        "For the task “{}”": one_line(work.job.task, 100),
        " and a source that starts “{}”": one_line(next(filter(None, texts), "")[:500], 100),
        ": {}": one_line(reflection.diagnosis, 220),
        " What mended it: {}": one_line(reflection.plan, 160),
        " The check had said: {}": one_line(failure.findings[0].gist, 120) if failure else "",
    }
    return "".join(form.format(text) for form, text in parts.items() if text)
