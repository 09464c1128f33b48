"""A job's sources that are documents: each is read once, and by OCR only if something needs its text."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from redraft.checks import registry
from redraft.checks.pydantic import pydantic_models
from redraft.checks.sections import attached_for
from redraft.formats import ocr
from redraft.formats.pages import MAX_BYTES, Document, Unreadable
from redraft.formats.parsers import pool
from redraft.models import vision
from redraft.schemas.caches import sized_cache
from redraft.schemas.errors import Permanent
from redraft.schemas.history import Inputs
from redraft.schemas.job import Job
from redraft.schemas.model_spec import split_ladder
from redraft.schemas.reading import Page, Reading, needs_ocr
from redraft.schemas.source import Source
from redraft.schemas.text import digest
from redraft.settings import Settings


class Reader:
    """Reads one job's documents into `readings`, by their sources' names."""

    def __init__(
        self,
        settings: Settings,
        readings: dict[str, Reading],
        load: Callable[[str], Document],
        keep: Callable[[str, Reading], None] = lambda *_: None,
        meanwhile: Callable[[], None] = lambda: None,
    ):
        """`keep` is given each new reading while its attachments still have their content."""
        self._settings, self._readings = settings, readings
        # A document may be read twice: as it is, and then by OCR.
        self._load, self._keep, self._meanwhile = lru_cache(2)(load), keep, meanwhile

    def fill(self, job: Job, names: list[str]) -> Job:
        """The job with these sources read. Raises Permanent if one cannot serve its models and checks."""
        for name in names:
            if name not in self._readings:
                self._read(name, with_ocr=False)
        job = Inputs(readings=self._readings).put_into(job)
        for name in names:
            if self._readings[name].unread():
                needy = self._needy(job, name)
                if (needy or any(map(_may_read_text, _with_agents(job)))) and ocr.is_installed():
                    self._read(name, with_ocr=True)
                elif needy:
                    raise Permanent(needs_ocr(needy[0], name, needy[1]))
            if not any(map(str.strip, self._readings[name].page_texts)) and (
                needy := self._needy(job, name, all_of_it=True)
            ):
                raise Permanent(f"the source {name!r} holds no text, which {needy[0]} needs")
        return Inputs(readings=self._readings).put_into(job)

    def _read(self, name: str, *, with_ocr: bool) -> None:
        document = self._load(name)._replace(ocr=with_ocr)
        try:
            reading = _parse(document, self._meanwhile)
        except Unreadable as cause:
            raise Permanent(f"the source {name!r} {cause} ({document.name})") from None
        self._keep(name, reading)
        # As it is stored, so that a job in line does not hold its pictures in memory.
        self._readings[name] = Reading.model_validate(reading.model_dump())

    def _needy(self, job: Job, name: str, *, all_of_it: bool = False) -> tuple[str, list[Page]] | None:
        """The first check or model that would miss some of a source's unread pages, and those pages."""
        reading = self._readings[name]
        pages, family = reading.pages if all_of_it else reading.unread(), list(_with_agents(job))
        models = [model for member in family for model in member.model]
        for spec in (spec for member in family for spec in member.all_checks):
            options = registry.built_in_options(spec)
            if options.needs_text and not spec.advisory and spec.options.get("source") in (None, name):
                return f"the {spec.type} check", pages
            models += options.models()
        for model in models:
            attached = attached_for(job, model, self._settings.vision)
            if unseen := [page for page in pages if page.shown_by not in attached]:
                is_past_limit = vision.vision_of(str(model), self._settings.vision).pdf
                return f"the model {model}" + f" ({vision.LIMITS})" * is_past_limit, unseen
        return None


def stored_document(name: str, source: Source, content: Callable[[str], bytes]) -> Document:
    """`content` gives a blob's."""
    if source.problem:
        raise Permanent(f"the source {name!r} cannot be read: {source.problem}")
    if source.blob:
        return Document(source.name or "the file", content(source.blob), pages=source.pages)
    return Document(source.name or "the file", (source.text or "").encode(), source.markup, "utf-8")


def _with_agents(job: Job) -> Iterator[Job]:
    """Its children get what it has read, so it reads for their checks and models too."""
    yield job
    for agent in job.agents.values():
        own = {"check": agent.check, "model": split_ladder(agent.model) or job.model, "agents": agent.agents}
        yield from _with_agents(job.model_copy(update=own))


def _may_read_text(job: Job) -> bool:
    known = [spec for spec in job.all_checks if registry.has(spec.type)]
    models = filter(None, (registry.find(spec.type).model for spec in known))
    advises = any(spec.advisory and registry.built_in_options(spec).needs_text for spec in known)
    return advises or any(map(pydantic_models.takes_context, models))


def _size_of(reading: Reading) -> int:
    return len(reading.text) + sum(one.size for one in reading.attachments)


def _identity(document: Document, _meanwhile: object) -> tuple[str, Document]:
    return digest(document.content), document._replace(content=b"")


# For the documents that all rows share.
@sized_cache(2 * MAX_BYTES, _size_of, entries=32, key=_identity)
def _parse(document: Document, meanwhile: Callable[[], None]) -> Reading:
    return pool.read(document, meanwhile)
