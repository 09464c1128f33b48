"""What was read from a document: its text by page, and the files in it that a model can look at."""

from base64 import b64encode
from collections.abc import Collection
from typing import Literal

from pydantic import BaseModel, Field

from redraft.schemas.text import plural

Format = Literal["pdf", "image", "docx", "xlsx", "html", "xml", "email"]

PDF = "application/pdf"


class Page(BaseModel):
    """A page, a sheet, or an e-mail's body."""

    # Such as "page 2" or "invoice.pdf, page 2". Empty where a document has only one.
    label: str = ""
    # Its place in the reading's text.
    start: int
    end: int
    # A picture of text, which no OCR has read.
    is_unread: bool = False
    # The digest of the attachment that shows it.
    shown_by: str | None = None


class Attachment(BaseModel):
    """A PDF or a picture, as a model gets it."""

    name: str
    media_type: str
    digest: str
    size: int
    pages: int
    # An estimate of what it adds to a prompt.
    tokens: int
    # In a prompt, the place in the user's text before which it stands.
    at: int = 0
    # Only on its way to a model. At rest it is a blob.
    content: bytes = Field(default=b"", exclude=True, repr=False)

    @property
    def base64(self) -> str:
        return b64encode(self.content).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    @property
    def plain_name(self) -> str:
        """Its own name is in the text, as data, and may lack the suffix that a server goes by."""
        return f"{self.digest[:8]}.{self.media_type.partition('/')[2]}"


class Reading(BaseModel):
    # One text, so that a long one is one blob. It holds each page under its label.
    text: str
    pages: list[Page]
    attachments: list[Attachment] = []

    @property
    def page_texts(self) -> list[str]:
        return [self.text[page.start : page.end] for page in self.pages]

    @property
    def plain_text(self) -> str:
        """For checks, which must not find a value in a label of ours."""
        return "\n".join(self.page_texts)

    @property
    def summary(self) -> str:
        told = [plural(len(self.pages), "page")] if len(self.pages) > 1 or self.attachments else []
        told += [f"{len(self.unread()):,} not read by OCR"] if self.unread() else []
        return ", ".join([*told, f"{plural(len(self.plain_text), 'character')} of text"])

    def unread(self) -> list[Page]:
        return [page for page in self.pages if page.is_unread]

    def text_beside(self, attached: Collection[str]) -> str:
        """The text, with a line in the place of each of the attachments with these digests."""
        names = {one.digest: one.name for one in self.attachments if one.digest in attached}
        pieces, start, before = [], 0, None
        for page in self.pages:
            if page.shown_by not in names:
                pieces.append(self.text[start : page.end])
            elif page.shown_by != before:
                pieces.append(f"\n\n[{names[page.shown_by]} is attached above]")
            start, before = page.end, page.shown_by
        return "".join([*pieces, self.text[start:]]).lstrip("\n")


def needs_ocr(who: str, source: str, pages: list[Page]) -> str:
    labels = [page.label for page in pages if page.label]
    where = f" ({'; '.join(labels[:3])}{' and more' * (len(labels) > 3)})" if labels else ""
    return (
        f"{who} needs the text of the source {source!r}, which is a scan or a picture{where}; "
        "install Redraft's `ocr` extra (redraft[ocr]) where the job runs, and retry it"
    )
