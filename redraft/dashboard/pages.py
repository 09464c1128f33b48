"""The pages. Each reads what it shows, and leaves the wording to its template."""

from dataclasses import replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from redraft.dashboard import listener, parameters, renderer, sources, timeline
from redraft.dashboard.access import host_of
from redraft.schemas.result import Reason, Status
from redraft.store import job_lists, overview, results
from redraft.store.approvals import pending
from redraft.store.batches import Batch

_APPROVALS = 30


def batches(request: Request) -> Response:
    db, search = parameters.database(request), parameters.text(request, "q")
    number = parameters.number(request, "page") or 1
    found, has_next = overview.page(db, search, number)
    return page(request, "batches", batches=found, search=search, number=number, has_next=has_next, database=db)


def report(request: Request) -> Response:
    batch = parameters.batch(request)
    figures, is_counting = request.app.state.reports.of(Batch(batch.id, batch.name) if batch else None)
    section = "batches" if batch else "report"
    return page(request, "report", section=section, batch=batch, report=figures, is_counting=is_counting)


def jobs(request: Request) -> Response:
    db, batch, after = parameters.database(request), parameters.batch(request), parameters.text(request, "after")
    wanted = job_lists.Filter(
        batch_id=batch.id if batch else None,
        status=parameters.choice(request, "status", Status),
        reason=parameters.choice(request, "reason", Reason),
        repeated=bool(parameters.text(request, "repeated")),
        search=parameters.text(request, "q"),
    )
    found = job_lists.page(db, wanted, after)
    if wanted.search:
        # A job's id is found at once, however far down the list it is, and whatever the filter.
        exact = (batch and job_lists.named(db, f"{batch.name}/{wanted.search}")) or job_lists.named(db, wanted.search)
        others = [line for line in found.lines if line.id not in {job.id for job in exact}]
        found = replace(found, lines=others if after else exact + others)
    return page(request, "jobs", batch=batch, wanted=wanted, page=found, after=after)


def job(request: Request) -> Response:
    db, line = parameters.database(request), parameters.job(request)
    stored = results.get(db, line.id)
    return page(
        request,
        "job",
        section="jobs",
        line=line,
        job=stored.job,
        result=stored.result,
        outcome=stored.history.outcome(stored.result.reason),
        sources=sources.shown(stored, []),
        chapters=timeline.chapters(stored, results.trace(db, line.id)),
        batch=overview.one(db, line.batch_id),
        parent=job_lists.line(db, line.parent_id) if line.parent_id else None,
        children=job_lists.children(db, line.id),
    )


def step(request: Request) -> Response:
    line, number = parameters.job(request), parameters.number(request, "step")
    for one in results.trace(parameters.database(request), line.id):
        if one.number == number:
            return page(request, "step", section="jobs", line=line, step=one)
    raise HTTPException(404, f"this job has no step {number}; its trace may have been pruned")


def approvals(request: Request) -> Response:
    db = parameters.database(request)
    answered = parameters.job(request) if parameters.text(request, "job") else None
    waiting = pending(db, limit=_APPROVALS)
    return page(
        request,
        "approvals",
        waiting=waiting,
        roots=job_lists.roots(db, [result.job_id for result in waiting]),
        paused=overview.paused(db),
        answered=answered,
        batch=parameters.batch(request),
    )


def flower_url(request: Request) -> str | None:
    flower: str | None = request.app.state.flower
    return f"{listener.url(host_of(request), int(flower))}/tasks" if flower and flower.isdecimal() else flower


def page(request: Request, name: str, /, **shown: Any) -> Response:
    frame = {
        "section": name,
        "needing_a_person": overview.needing_a_person(parameters.database(request)),
        "flower": flower_url(request),
        "done": parameters.text(request, "done"),
    }
    return HTMLResponse(renderer.render(f"{name}.html", **frame | shown))
