"""What a document's reader is asked for, and what it gives back."""

import re
from typing import NamedTuple

from redraft.schemas.reading import Attachment, Format
from redraft.schemas.source import page_ranges
from redraft.schemas.text import digest, plural

MAX_BYTES = 50 * 2**20
MAX_UNPACKED_BYTES = 2**30
MAX_PAGES = 2_000

# A page's picture, at about the size to which providers scale it.
PICTURE_TOKENS = 1_600

_RAISABLE = re.compile(r"[-\u2212\u2013]?[0-9]*(?:(?<=[0-9]), ?[0-9]+)*")
_RAISED = str.maketrans("0123456789-\u2212\u2013", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁻")


class Unreadable(Exception):
    """The message follows the document's name: "is encrypted"."""


class Document(NamedTuple):
    name: str
    content: bytes
    # Stated only for a format that its first bytes do not show.
    markup: Format | None = None
    encoding: str | None = None
    pages: str | None = None
    ocr: bool = False
    # Asks for a PDF's page as a picture, for a person to look at.
    as_picture: bool = False
    # How many e-mails it is attached within.
    depth: int = 0

    def chosen(self, count: int) -> list[int]:
        """Which of so many pages are wanted, counting from 1."""
        ranges = page_ranges(self.pages or "1-")
        numbers = sorted({n for wanted in ranges for n in range(wanted.start, min(wanted.stop, count + 1))})
        if not numbers:
            raise Unreadable(f"has {plural(count, 'page')}" + (f", so no page {self.pages}" if self.pages else ""))
        if len(numbers) > MAX_PAGES:
            raise Unreadable(f"has more than {MAX_PAGES:,} pages; choose some with `pages`")
        return numbers

    def attachment(self, media_type: str, content: bytes, *, pages: int = 1, tokens: int) -> Attachment:
        return Attachment(
            name=self.name,
            media_type=media_type,
            digest=digest(content),
            size=len(content),
            pages=pages,
            tokens=tokens,
            content=content,
        )


class PageText(NamedTuple):
    # None for a picture of text that was not read.
    text: str | None
    label: str = ""
    shown_by: Attachment | None = None


def row_of(cells: list[str]) -> str:
    """A table's row on one line. Empty cells keep their places, so that each value stays under its heading."""
    words = [" ".join(cell.split()) for cell in cells]
    return f"| {' | '.join(words)} |" if any(words) else ""


def superscript(text: str) -> str:
    """An exponent or a footnote's mark is no digit of the number before it. Other text stays as it is."""
    return text.translate(_RAISED) if _RAISABLE.fullmatch(text.strip()) else text
