"""The review queue: an unresolved job's sources beside its best answer, and what a person does about it."""

import threading
import time
from contextlib import closing, suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from redraft.dashboard import answer_form, parameters, sources
from redraft.dashboard.pages import page
from redraft.dashboard.renderer import link
from redraft.jobs.correction import MAX_CHARS, correction_of
from redraft.jobs.submission import Submitter
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, RedraftError
from redraft.schemas.result import Status
from redraft.schemas.tables import jobs
from redraft.settings import Settings
from redraft.store import batches, corrections, job_control, overview, results
from redraft.store.approvals import require_note
from redraft.store.batches import Batch
from redraft.store.corrections import StaleReview
from redraft.store.results import StoredJob
from redraft.store.worker_groups import FLEET

# How long a page waits for a correction's checks. After that it goes on to the next job.
CHECK_SECONDS = 15


def queue(request: Request) -> Response:
    db, batch, after = parameters.database(request), parameters.batch(request), parameters.text(request, "after")
    if job_id := corrections.next_to_review(db, batch.id if batch else None, after):
        return RedirectResponse(link(f"/review/{job_id}", **dict(request.query_params)), 303)
    left = corrections.count_to_review(db, batch.id if batch else None)
    return page(request, "reviewed", section="review", batch=batch, left=left, before=_before(request))


def job(request: Request) -> Response:
    return _page(request, results.get(parameters.database(request), parameters.job(request).id))


async def act(request: Request) -> Response:
    return await run_in_threadpool(_act, request, await parameters.form(request, 4 * MAX_CHARS))


def _page(request: Request, stored: StoredJob, typed: dict[str, str] | None = None, problem: str = "") -> Response:
    db, result, batch = parameters.database(request), stored.result, parameters.batch(request)
    findings = result.signal.findings if result.signal else []
    fields = _fields(stored)
    response = page(
        request,
        "review",
        job=stored.job,
        result=result,
        batch=batch,
        own_batch=overview.one(db, stored.batch.id),
        sources=sources.shown(stored, findings),
        fields=fields,
        findings=[finding for finding in findings if not any(finding in field.findings for field in fields)],
        text=_text(stored),
        typed=typed or {},
        problem=problem,
        left=corrections.count_to_review(db, batch.id if batch else None),
        before=_before(request),
    )
    response.status_code = 400 if problem else 200
    return response


def _act(request: Request, form: dict[str, str]) -> Response:
    db, action = parameters.database(request), form.get("action")
    stored = results.get(db, job_id := parameters.job(request).id)
    if form.get("cursor") != str(stored.result.cursor):
        raise StaleReview("this job has changed since its page was loaded, so nothing more was done")
    try:
        if action == "hint":
            if not (hint := require_note(form.get("note", ""))):
                raise InputError("write the hint in the note")
            if not job_control.retry(db, (jobs.c.id == job_id) & (jobs.c.cursor == stored.result.cursor), {}, hint):
                raise InputError("only a job that did not pass, and is among its batch's results, takes a hint")
        else:
            text, accept = _edited(stored, form), action == "accept"
            correction = correction_of(db, stored, text, accept=accept, note=form.get("note", ""))
            corrections.add(db, job_id, correction, stored.result.cursor)
    except StaleReview:
        raise
    except InputError as error:
        return _page(request, stored, form, str(error))
    is_carried_on = _carry_on(request, stored.batch)
    ends_at = time.monotonic() + CHECK_SECONDS * (is_carried_on and action != "hint")
    while not (ended := results.settled(db, [job_id])) and time.monotonic() < ends_at:
        time.sleep(0.05)
    scope = parameters.number(request, "batch")
    if ended and ended[0].status == Status.UNRESOLVED and action != "hint":
        return RedirectResponse(link(f"/review/{job_id}", batch=scope), 303)
    return RedirectResponse(link("/review", batch=scope, after=job_id, done="yes"), 303)


def _carry_on(request: Request, batch: Batch) -> bool:
    """A batch that had ended has no worker, and gets one until it has ended again. Returns whether any is at it."""
    found = overview.one(parameters.database(request), batch.id)
    assert found
    if found.group != FLEET and found.unfinished == 1:
        threading.Thread(target=_work, args=[request.app.state.submitter.settings, batch], daemon=True).start()
        return True
    return found.has_worker and not found.paused


def _work(settings: Settings, batch: Batch) -> None:
    with suppress(RedraftError), closing(Submitter(settings)) as submitter:
        submitter.ensure_served(batch)
        while not batches.is_settled(submitter.db, batch):
            submitter.sleep(0.2)


def _fields(stored: StoredJob) -> list[answer_form.AnswerField]:
    result = stored.result
    return answer_form.fields_of(result.answer, result.signal.findings if result.signal else [])


def _text(stored: StoredJob) -> str:
    answer = stored.result.answer
    return "" if answer is None else exact_json.indented(answer) if stored.job.answer == "json" else answer


def _edited(stored: StoredJob, form: dict[str, str]) -> str | None:
    """None if nothing was changed and that is to be accepted."""
    typed, answer = answer_form.as_typed(form.get("text", "")), stored.result.answer
    fields = _fields(stored)
    if typed != answer_form.as_typed(_text(stored)):
        if answer_form.is_edited(fields, form):
            raise InputError("both a field and the whole answer were edited; undo one of the two")
        return typed
    # As text, since Python takes true for 1, and 3.50 for 3.5.
    if fields and (changed := exact_json.dumps(answer_form.edited(answer, fields, form))) != exact_json.dumps(answer):
        return changed
    return None if form.get("action") == "accept" else _text(stored)


def _before(request: Request) -> StoredJob | None:
    """The job that the person has just acted on."""
    after = parameters.text(request, "after")
    return results.get(parameters.database(request), after) if after and parameters.text(request, "done") else None
