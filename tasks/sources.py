"""A job's sources that a worker fetches or reads. No other address is fetched, whatever a model or a page names."""

import asyncio
import re
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from redraft.formats import detection, pages
from redraft.formats.pages import Document
from redraft.formats.text import decode
from redraft.models.http_client import new_http_client, unreachable
from redraft.schemas.errors import Blocked, Permanent, Transient
from redraft.schemas.reading import Format, Reading
from redraft.schemas.source import Source
from redraft.schemas.text import one_line, storable
from redraft.store import blobs
from redraft.store.packer import SourceFile
from redraft.tasks.library_errors import transient_for_status
from redraft.tasks.work import Work

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response

FETCH_SECONDS = 30
# For text. A document may be as large as its file.
MAX_BYTES = 2 * 2**20
MAX_REDIRECTS = 5

# Uncompressed, so that the bound on size holds before anything is unpacked.
_HEADERS = {"User-Agent": "redraft", "Accept-Encoding": "identity"}
_MARKUPS: dict[Format, str] = {"html": r".*html.*", "xml": r".*[/+]xml", "email": r"message/rfc822"}


def with_sources(work: Work) -> Work:
    """The work with every source's text in its job. What is fetched or read is kept in the history."""
    if all(source.is_plain for source in work.job.sources.values()):
        return work
    # Late, since most jobs have no document.
    from redraft.tasks.documents import Reader, stored_document

    sources, inputs, downloads = dict(work.job.sources), work.history.inputs, dict[str, Document]()
    for name, source in work.job.sources.items():
        if source.url and name not in inputs.fetched and name not in inputs.readings:
            downloads[name] = _download(work, name)
            if (text := _plain_text(name, downloads[name])) is not None:
                inputs.fetched[name] = text
        if name in inputs.fetched:
            sources[name] = source.model_copy(update={"text": inputs.fetched[name]})

    def load(name: str) -> Document:
        if sources[name].url:
            return downloads.get(name) or _download(work, name)
        return stored_document(name, sources[name], lambda digest: work.store(blobs.load, digest))

    reader = Reader(work.settings, inputs.readings, load, partial(_keep, work), partial(_keep_alive, work))
    documents = [name for name, source in sources.items() if not source.is_plain]
    return replace(work, job=reader.fill(work.job.model_copy(update={"sources": sources}), documents))


def _keep(work: Work, name: str, reading: Reading) -> None:
    made = [one for one in reading.attachments if one.digest != work.job.sources[name].blob]
    if made:
        work.store(blobs.keep, work.job_id, [SourceFile(one.digest, one.size, one.content) for one in made])


def _keep_alive(work: Work) -> None:
    """A parser has limits of its own."""
    work.deadline.raise_if_abandoned()
    work.deadline.allow(0)


def _download(work: Work, name: str) -> Document:
    source = work.job.sources[name]
    with work.services.calling(urlsplit(source.url or "").netloc.rpartition("@")[2].lower()):
        work.deadline.allow(FETCH_SECONDS)
        document = asyncio.run(_fetch(f"the source {name!r}", source))
    work.deadline.raise_if_abandoned()
    return document


def _plain_text(name: str, document: Document) -> str | None:
    if document.markup or document.pages or not _is_text(document):
        return None
    if not (text := decode(document.name, document.content, document.encoding)).strip():
        raise Permanent(f"the source {name!r} holds no text")
    return storable(text)


def _is_text(document: Document) -> bool:
    return detection.is_text(document.name, document.content[: detection.HEAD_BYTES], document.encoding)


async def _fetch(label: str, source: Source) -> Document:
    """Asynchronous because only so can the whole exchange be bounded, and not just each read."""
    import httpx2

    client = new_http_client(httpx2.AsyncClient, headers=_HEADERS, timeout=None)
    try:
        async with client, asyncio.timeout(FETCH_SECONDS):
            return await _read(label, await _open(label, client, source.url or ""), source)
    except TimeoutError:
        raise Transient(f"{label} did not arrive in {FETCH_SECONDS} s") from None
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.DecodingError, UnicodeError) as error:
        raise Permanent(f"{label} cannot be read: {error}") from None
    except httpx2.TransportError as error:
        # A proxy's rule against one job's site says nothing of the other jobs.
        raise unreachable(f"{label} cannot be fetched", error, if_forbidden=Permanent) from None


async def _open(label: str, client: "AsyncClient", url: str) -> "Response":
    request = client.build_request("GET", url)
    site = request.url.host.removeprefix("www.")
    for _ in range(MAX_REDIRECTS + 1):
        response = await client.send(request, stream=True)
        if not response.next_request:
            return response
        await response.aclose()
        request = response.next_request
        # A page is not trusted, and could point at something that only the worker can reach.
        if request.url.host.removeprefix("www.") != site:
            target = one_line(str(request.url), 200)
            raise Permanent(f"{label} redirects to another site, {target}; to allow that, give it as the url")
    raise Permanent(f"{label} redirects more than {MAX_REDIRECTS} times")


async def _read(label: str, response: "Response", source: Source) -> Document:
    if response.status_code == 407:
        raise Blocked(f"{label} cannot be fetched: the proxy answered 407, and needs a password")
    if not response.is_success:
        why = f"{label} answered {response.status_code}"
        raise transient_for_status(response.status_code, response.headers, why) or Permanent(why)
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    name = one_line(storable(unquote(response.url.path.rpartition("/")[2])), 100) or "the page"
    # Servers call anything text, so the content has its say too.
    encoding = source.encoding or detection.encoding_for(response.charset_encoding)
    document = Document(name, b"", encoding=encoding, pages=source.pages)
    content, limit = bytearray(), MAX_BYTES
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > limit:
            start = document._replace(content=bytes(content[:MAX_BYTES]))
            if _markup_of(start, kind) == "email" or not _is_text(start):
                limit = pages.MAX_BYTES
            if len(content) > limit:
                raise Permanent(f"{label} is larger than {limit >> 20} MB")
    document = document._replace(content=bytes(content))
    if source.raw or not _is_text(document):
        return document
    return document._replace(markup=_markup_of(document, kind))


def _markup_of(document: Document, content_type: str) -> Format | None:
    if content_type in ("", "application/octet-stream", "binary/octet-stream"):
        return detection.markup_of(document.name, document.content[: detection.HEAD_BYTES])
    return next((markup for markup, kinds in _MARKUPS.items() if re.fullmatch(kinds, content_type)), None)
