"""What a person can do: answer an approval, and resume a batch."""

from decimal import Decimal

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from redraft.dashboard import parameters
from redraft.jobs.submission import read_cap
from redraft.schemas.errors import InputError
from redraft.schemas.text import dollars
from redraft.store import approvals, batches, budgets
from redraft.store.corrections import StaleReview


async def answer(request: Request) -> Response:
    return await run_in_threadpool(_answer, request, await parameters.form(request))


async def resume(request: Request) -> Response:
    return await run_in_threadpool(_resume, request, await parameters.form(request))


def _answer(request: Request, form: dict[str, str]) -> Response:
    # Without its id, the answer would go to whatever the job asks by now.
    if not form.get("approval") or form.get("answer") not in ("approved", "rejected"):
        raise InputError("an answer needs the approval's id, and either Approve or Reject")
    job, approve = parameters.job(request), form["answer"] == "approved"
    db = parameters.database(request)
    try:
        approvals.answer(db, job.id, approve=approve, note=form.get("note", ""), approval_id=form["approval"])
    except InputError:
        # A click that comes twice has done what it was meant to.
        if approvals.answer_to(db, job.id, form["approval"]) != form["answer"]:
            raise
    return RedirectResponse(f"/approvals?done={form['answer']}&job={job.id}&batch={job.batch_id}", 303)


def _resume(request: Request, form: dict[str, str]) -> Response:
    if not (found := parameters.batch(request)):
        raise InputError("name the batch to resume")
    db, cap = parameters.database(request), _cap(form.get("max_usd", ""))
    wanted = found.max_usd if cap is None else cap if cap.is_finite() else None
    if form.get("state", found.state) == found.state:
        # Whether prices are known is for the workers to say, whose REDRAFT_PRICES this process may lack.
        budgets.set_cap(db, found.id, wanted)
        if form.get("release_unknown"):
            budgets.release_unknown(db, found.id)
        batches.resume(db, batches.Batch(found.id, found.name))
    elif found.paused or wanted != found.max_usd:
        now = "no cap" if found.max_usd is None else f"a cap of {dollars(found.max_usd)}"
        raise StaleReview(f"the batch has changed since that page was loaded, so nothing was done; it now has {now}")
    return RedirectResponse(f"/batches/{found.id}?done=resumed", 303)


def _cap(typed: str) -> Decimal | None:
    try:
        usd = float(typed.strip().removeprefix("$")) if typed.strip() else None
    except ValueError:
        raise InputError(f"a cap is dollars, such as 12.50, or inf for none, not {typed[:40]!r}") from None
    return read_cap(usd)
