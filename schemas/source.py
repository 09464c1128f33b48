"""What a job gives its model to read."""

import os
import re
from operator import not_
from pathlib import Path
from typing import Any, Self

from pydantic import Field, StrictBytes, field_validator, model_validator

from redraft.schemas.addresses import is_address
from redraft.schemas.fields import Form, Label, Text
from redraft.schemas.reading import Format, Reading

_RANGE = re.compile(r"([1-9]\d{0,5})(?:(-)([1-9]\d{0,5})?)?")
_LAST_PAGE = 999_999


class Source(Form):
    """Material for the prompt: the text itself, a file or its content, or an address that a worker fetches."""

    text: Text | None = None
    file: Path | None = None
    content: StrictBytes | None = Field(default=None, exclude=True, repr=False)
    url: Text | None = Field(default=None, max_length=8_000)
    # Unset fields are not stored, so a source of plain text is stored as it was in the first release.
    encoding: Label | None = Field(default=None, exclude_if=not_)
    pages: Label | None = Field(default=None, exclude_if=not_)
    # HTML, XML and e-mail as they are written, markup and all.
    raw: bool = Field(default=False, exclude_if=not_)

    # Submission turns a file into `text`, which may be in a `markup`; into a `blob`; or into the `problem` with it.
    name: Text | None = Field(default=None, exclude_if=not_)
    markup: Format | None = Field(default=None, exclude_if=not_)
    blob: str | None = Field(default=None, exclude_if=not_)
    problem: Text | None = Field(default=None, exclude_if=not_)
    # A worker fills this in, and `text` from it.
    reading: Reading | None = Field(default=None, exclude=True)

    @property
    def is_plain(self) -> bool:
        """Whether a worker can use its text as it stands."""
        return self.text is not None and not self.markup

    @model_validator(mode="before")
    @classmethod
    def _read_short_form(cls, data: Any) -> Any:
        return data if type(data) is dict else spelled_out(data)

    @field_validator("url")
    @classmethod
    def _require_http(cls, url: str | None) -> str | None:
        if url is not None and not is_address(url := url.strip()):
            raise ValueError("must be an address that starts with http:// or https://")
        return url

    @field_validator("pages", mode="before")
    @classmethod
    def _require_ranges(cls, pages: Any) -> str | None:
        if pages is None or pages == "":
            return None
        written = ",".join(map(str, pages)) if isinstance(pages, list | tuple) else str(pages)
        page_ranges(written := "".join(written.split()))
        return written

    @model_validator(mode="after")
    def _require_one(self) -> Self:
        if [self.text, self.file, self.url, self.content, self.blob, self.problem].count(None) != 5:
            raise ValueError("give one of text, file and url")
        if self.encoding and not (self.file or self.url) and self.content is None:
            raise ValueError("only a file or a url has an encoding")
        if self.encoding and self.url:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise ValueError(f"unknown encoding {self.encoding!r}") from None
        if self.pages and self.text is not None:
            raise ValueError("a text has no pages")
        return self


def spelled_out(source: Any) -> Any:
    """A string is an address or a file's path, and never the text itself."""
    if isinstance(source, str) and re.match(r"https?://", source, re.IGNORECASE):
        return {"url": source}
    if isinstance(source, str | os.PathLike):
        return {"file": source}
    return {"content": source} if isinstance(source, bytes) else source


def page_ranges(pages: str) -> list[range]:
    """Counting from 1."""
    found = [_RANGE.fullmatch(part) for part in pages.split(",")]
    ranges = [range(int(m[1]), int(m[3] or (_LAST_PAGE if m[2] else m[1])) + 1) for m in found if m]
    if len(ranges) < len(found) or not all(ranges):
        raise ValueError(f"{pages[:80]!r} names no pages; write them as 2, 1-3, 4- or 1,5-6")
    return ranges
