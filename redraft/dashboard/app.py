"""The routes, what becomes of errors, and the HTTP server."""

import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

import uvicorn
from sqlalchemy.exc import OperationalError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from redraft.dashboard import actions, listener, pages, renderer, review, sources
from redraft.dashboard.access import HEALTH, AccessControl
from redraft.dashboard.reports import Reports
from redraft.jobs.submission import Submitter
from redraft.schemas.errors import InputError
from redraft.settings import Settings
from redraft.store.corrections import StaleReview
from redraft.store.database import cause_of


class _Assets(StaticFiles):
    """Their addresses hold a digest, so browsers may keep them."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "private, max-age=86400"
        return response


def create(settings: Settings, flower: str | None = None) -> Starlette:
    """`flower` is Flower's URL, or its port on the host by which the browser reached us."""
    # Workers find what a person has answered in the database, so the dashboard works while Redis is down.
    submitter = Submitter(settings.model_copy(update={"broker_url": None}))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with closing(submitter):
            yield

    app = Starlette(
        routes=[
            Route("/", pages.batches),
            Route("/batches/{batch}", pages.report),
            Route("/batches/{batch}/resume", actions.resume, methods=["POST"]),
            Route("/report", pages.report),
            Route("/jobs", pages.jobs),
            Route("/jobs/{job}", pages.job),
            Route("/jobs/{job}/steps/{step}", pages.step),
            Route("/jobs/{job}/answer", actions.answer, methods=["POST"]),
            Route("/jobs/{job}/sources/{source}/pages/{page}", sources.picture),
            Route("/review", review.queue),
            Route("/review/{job}", review.job),
            Route("/review/{job}", review.act, methods=["POST"]),
            Route("/approvals", pages.approvals),
            Route(HEALTH, lambda _: PlainTextResponse("OK")),
            Mount("/static", _Assets(directory=renderer.STATIC)),
        ],
        middleware=[Middleware(AccessControl, listener.password(settings))],
        exception_handlers=dict.fromkeys((HTTPException, InputError, OperationalError), _explain),
        lifespan=lifespan,
    )
    app.state.submitter, app.state.reports, app.state.flower = submitter, Reports(submitter.db), flower
    return app


def serve(settings: Settings, sock: socket.socket, flower: str | None) -> None:
    # A page gives up Python's lock for each row that it reads. While a report is counted, it would wait 5 ms each time.
    sys.setswitchinterval(0.0001)
    config = uvicorn.Config(create(settings, flower), log_level="warning", ws="none", timeout_graceful_shutdown=3)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([sock])


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, OperationalError):
        status, message = 503, f"the database failed: {cause_of(error)}"
    else:
        status, message = 409 if isinstance(error, StaleReview) else 400, str(error)
    frame = {"section": None, "needing_a_person": 0, "flower": pages.flower_url(request), "done": None}
    return HTMLResponse(renderer.render("error.html", status=status, message=message, **frame), status)
