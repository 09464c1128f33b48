"""A job's sources as a person reads them: page by page, with a picture of each where there is one."""

import re
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from redraft.dashboard import parameters
from redraft.formats.pages import Document, Unreadable
from redraft.formats.parsers import pool
from redraft.schemas.reading import PDF, Reading
from redraft.schemas.signal import Finding
from redraft.store import blobs, results
from redraft.store.results import StoredJob

MAX_PAGES = 50


class SourcePage(NamedTuple):
    label: str
    text: str
    picture: str | None = None


class ShownSource(NamedTuple):
    name: str
    about: str
    pages: list[SourcePage]


def shown(stored: StoredJob, findings: list[Finding]) -> list[ShownSource]:
    """Pages that a finding names come first."""
    told, listed = " ".join(finding.message for finding in findings), []
    for number, (name, source) in enumerate(stored.history.inputs.put_into(stored.job).sources.items(), 1):
        about = [source.name or source.url, source.reading.summary if source.reading else None, source.problem]
        pages = [SourcePage("", source.text or "")]
        if source.reading:
            pages = _pages(source.reading, f"/jobs/{stored.result.job_id}/sources/{number}/pages")
            pages.sort(key=lambda page: not (page.label and re.search(rf"{re.escape(page.label)}\b", told)))
        if len(pages) > MAX_PAGES:
            about.append(f"of which {MAX_PAGES} are shown")
        listed.append(ShownSource(name, ", ".join(filter(None, about)), pages[:MAX_PAGES]))
    return listed


def picture(request: Request) -> Response:
    db, number = parameters.database(request), parameters.number(request, "page") or 0
    stored, place = results.get(db, parameters.job(request).id), parameters.number(request, "source") or 0
    reading = next(map(stored.history.inputs.readings.get, [*stored.job.sources][place - 1 : place]), None)
    if not reading or number > len(reading.pages) or not (name := reading.pages[number - 1].shown_by):
        raise HTTPException(404, "that page has no picture")
    file = next(one for one in reading.attachments if one.digest == name)
    if file.media_type != PDF:
        return Response(blobs.load(db, name), media_type=file.media_type)
    # An e-mail may have the same file twice.
    within = sum(page.shown_by == name for page in reading.pages[: number - 1]) % file.pages + 1
    try:
        [drawn] = pool.read(
            Document(file.plain_name, blobs.load(db, name), pages=str(within), as_picture=True)
        ).attachments
    except Unreadable as cause:
        raise HTTPException(404, f"the document {cause}") from None
    return Response(drawn.content, media_type=drawn.media_type)


def _pages(reading: Reading, path: str) -> list[SourcePage]:
    return [
        SourcePage(page.label, text, page.shown_by and f"{path}/{number}")
        for number, (page, text) in enumerate(zip(reading.pages, reading.page_texts, strict=True), 1)
    ]
