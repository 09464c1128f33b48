"""A source's file, as it is stored: as its text, or as a blob that a worker reads."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from redraft.formats import detection, pages, text
from redraft.schemas.caches import sized_cache
from redraft.schemas.errors import InputError
from redraft.schemas.source import Source
from redraft.schemas.text import digest, one_line, storable
from redraft.store.packer import SourceFile

_CACHED_CHARS = 64 * 2**20


class ReadOptions(NamedTuple):
    """What a job says of a file."""

    name: str
    encoding: str | None
    pages: str | None
    raw: bool


def taking_once(*, keeps_all: bool) -> Callable[[Path | bytes, ReadOptions], tuple[Source, SourceFile | None]]:
    """Its text is then held once too, however many jobs name the file."""
    return cache(_take) if keeps_all else sized_cache(_CACHED_CHARS, _size_of, entries=256)(_take)


def _size_of(taken: tuple[Source, SourceFile | None]) -> int:
    """A few stay however large they are, since every job would else hold a copy."""
    return min(len(taken[0].text or ""), _CACHED_CHARS // 8)


def _take(file: Path | bytes, options: ReadOptions) -> tuple[Source, SourceFile | None]:
    return _take_file(file, options) if isinstance(file, Path) else _take_content(file, options)


def _take_file(file: Path, options: ReadOptions) -> tuple[Source, SourceFile | None]:
    """A file that is missing is a slip in the job, and raises InputError. One that is bad fails only its own job."""
    try:
        with file.open("rb") as stream:
            head, size = stream.read(detection.HEAD_BYTES), os.fstat(stream.fileno()).st_size
            is_text = detection.is_text(options.name, head, options.encoding)
            if size > (limit := text.MAX_BYTES if is_text else pages.MAX_BYTES):
                return unreadable(options.name, f"is larger than {limit >> 20} MB"), None
            markup = detection.markup_of(options.name, head) if is_text and not options.raw else None
            content = head + stream.read(limit) if markup or options.pages or not is_text else b""
    except OSError as error:
        hint = (
            "; to give a text itself, write {text: ...}" if " " in file.name and not file.suffix[1:].isalnum() else ""
        )
        raise InputError(f"cannot read {one_line(str(file), 500)}: {error.strerror}{hint}") from None
    # Each part of an e-mail has an encoding of its own.
    if options.pages or not is_text or (markup == "email" and not options.encoding and not detection.is_utf8(content)):
        return _as_blob(content, file, options)
    written = text.read_text(file, options.encoding or (detection.declared_encoding(content) if markup else None))
    if markup:
        return Source(text=written, markup=markup, name=options.name), None
    return Source(text=written, raw=options.raw), None


def _take_content(content: bytes, options: ReadOptions) -> tuple[Source, SourceFile | None]:
    if len(content) > pages.MAX_BYTES:
        return unreadable(options.name, f"is larger than {pages.MAX_BYTES >> 20} MB"), None
    head = content[: detection.HEAD_BYTES]
    is_written = (options.raw or options.encoding) and detection.is_text(options.name, head, options.encoding)
    if is_written and not options.pages:
        markup = None if options.raw else detection.markup_of(options.name, head)
        name, stated = options.name, options.encoding
        written = text.decode_as_stated(name, content, stated) if stated else text.decode(name, content)
        return Source(text=written, markup=markup, raw=options.raw), None
    return _as_blob(content, content, options)


def unreadable(name: str, cause: str) -> Source:
    return Source(problem=storable(f"{name} {cause}"))


def _as_blob(content: bytes, origin: Path | bytes, options: ReadOptions) -> tuple[Source, SourceFile]:
    file = SourceFile(digest(content), len(content), origin)
    return Source(blob=file.digest, name=options.name, pages=options.pages), file
