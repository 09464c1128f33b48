"""A job as one link in a chain of the user's own Celery app."""

import logging
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from redraft.client import Client
from redraft.schemas.errors import DatabaseDown
from redraft.schemas.fields import explain
from redraft.schemas.job import Job
from redraft.schemas.result import UNFINISHED
from redraft.schemas.text import one_line
from redraft.settings import Settings

log = logging.getLogger("redraft")

_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 15


def celery_task(app: Any, *, name: str = "redraft.job", batch: str | None = None, **client: Any) -> Any:
    """Add to a Celery app a task that takes a job's fields, and ends with its result as a dict.

    Until then it is retried, so it holds no worker. `client` is for `Client`.
    """

    @cache
    def client_of(process: int) -> Client:
        # Not before the pool has forked.
        return Client(**client)

    def run_job(self: Any, given: Mapping[str, Any] | None = None, /, job_id: str = "", **fields: Any) -> Any:
        try:
            ours = client_of(os.getpid())
            # The key keeps a message that is delivered twice from making two jobs.
            handle = (
                ours.get(job_id)
                if job_id
                else ours.submit(_job_of({**fields, **(given or {})}), batch=batch, key=self.request.id)
            )
            job_id = handle.job_id
            # An eager task's retry is a call of itself, with no pause.
            result = handle.wait() if self.request.is_eager else handle.result()
            if result.status not in UNFINISHED or self.request.is_eager:
                return result.model_dump()
        except (OperationalError, DatabaseDown) as error:
            # A stored job will have a result. One that is not stored may be up against a wrong password.
            if self.request.is_eager or (not job_id and _has_waited_enough(self.request.retries)):
                raise
            # Celery would keep the cause to its lower levels of logging.
            log.warning("The task waits for the database: %s", one_line(str(error), 300))
        arguments = {"args": (), "kwargs": {"job_id": job_id}} if job_id else {}
        raise self.retry(**arguments, countdown=_wait_after(self.request.retries))

    return app.task(run_job, name=name, bind=True, max_retries=None, shared=False)


def _job_of(fields: dict[str, Any]) -> Job:
    try:
        return Job.model_validate(fields)
    except ValidationError as error:
        # Pydantic's own error comes out of a result backend empty.
        raise ValueError(explain(error)) from None


def _wait_after(retries: int) -> float:
    return min(_FIRST_WAIT_SECONDS * 1.5 ** min(retries, 20), _LONGEST_WAIT_SECONDS)


def _has_waited_enough(retries: int) -> bool:
    return sum(map(_wait_after, range(retries))) >= Settings.load().outage_seconds
