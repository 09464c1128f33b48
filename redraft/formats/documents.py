"""From a document's bytes to its reading. This runs in a parser's own process: see parsers.py."""

import io
import zipfile
import zlib
from collections.abc import Callable

from redraft.formats import detection
from redraft.formats.pages import MAX_UNPACKED_BYTES, Document, PageText, Unreadable
from redraft.schemas.reading import Format, Page, Reading
from redraft.schemas.text import one_line, storable

MAX_CHARS = 10_000_000

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_RELATIONSHIPS = "_rels/.rels"
_READABLE = "a source is text, PDF, PNG, JPEG, WebP, DOCX, XLSX, HTML, XML or an .eml e-mail"


def read_document(document: Document) -> Reading:
    found = read_pages(document)
    if not any(page.text or page.text is None or page.shown_by for page in found):
        raise Unreadable("holds no text")
    pieces, pages, length = [], list[Page](), 0
    for page in found:
        label, text = one_line(storable(page.label), 200), storable(page.text or "")
        heading = "\n\n" * bool(pages) + (f"[{label}]\n" if label else "")
        pieces += [heading, text]
        start, length = length + len(heading), length + len(heading) + len(text)
        shown_by = page.shown_by.digest if page.shown_by else None
        pages.append(Page(label=label, start=start, end=length, is_unread=page.text is None, shown_by=shown_by))
    if length > MAX_CHARS:
        raise Unreadable(f"holds more than {MAX_CHARS:,} characters")
    attachments = {page.shown_by.digest: page.shown_by for page in found if page.shown_by}
    return Reading(text="".join(pieces), pages=pages, attachments=list(attachments.values()))


def read_pages(document: Document) -> list[PageText]:
    found = _format_of(document)
    if document.pages and found not in ("pdf", "image", "xlsx"):
        raise Unreadable("has no pages to choose from; `pages` is for a PDF, or a workbook's sheets")
    reader = _reader(found)
    try:
        return reader(document)
    except (Unreadable, ImportError):
        raise
    except Exception as error:
        # Damage surfaces as any error of the libraries that read zip, XML and pictures.
        raise Unreadable(f"is damaged or cut short: {one_line(str(error) or type(error).__name__, 200)}") from None


def _format_of(document: Document) -> Format | None:
    """None for plain text."""
    content, suffix = document.content, detection.suffix_of(document.name)
    head = content[: detection.HEAD_BYTES]
    if not content:
        raise Unreadable("is empty")
    if detection.PDF_START.match(head) or (suffix == ".pdf" and b"%PDF-" in head[:1024]):
        return "pdf"
    if detection.IMAGE_START.match(head):
        return "image"
    if other := detection.OTHER_IMAGE_START.match(head):
        raise Unreadable(f"is a picture in the {other.lastgroup} format; save it as PNG, JPEG or PDF")
    if head.startswith(detection.ZIP_START):
        return _office_format(content)
    if head.startswith(_OLD_OFFICE):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise Unreadable("is encrypted; save it without its password")
        raise Unreadable("is in a binary format of Microsoft Office; save it as .docx, .xlsx, .eml or PDF")
    if document.markup:
        return document.markup
    if suffix in detection.BINARY_SUFFIXES:
        raise Unreadable(f"is not {detection.BINARY_SUFFIXES[suffix]}, whatever its name: it starts with {head[:16]!r}")
    if not detection.is_text(document.name, head, document.encoding):
        raise Unreadable(f"is a binary file; {_READABLE}")
    return detection.markup_of(document.name, head)


def _office_format(content: bytes) -> Format:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = {member.filename: member for member in archive.infolist()}
        relationships = archive.open(_RELATIONSHIPS).read(2**16) if _RELATIONSHIPS in members else b""
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError):
        raise Unreadable("is damaged or cut short: it starts as a zip archive, and does not end as one") from None
    if sum(member.file_size for member in members.values()) > MAX_UNPACKED_BYTES:
        raise Unreadable(f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
    if b"//purl.oclc.org/ooxml/" in relationships:
        raise Unreadable("is in the Strict Open XML format; save it as an ordinary .docx or .xlsx")
    if "xl/workbook.xml" in members:
        return "xlsx"
    if any(name.startswith("word/") for name in members):
        return "docx"
    raise Unreadable(f"is a zip archive, but not as Word or Excel saves one; {_READABLE}")


def _reader(found: Format | None) -> Callable[[Document], list[PageText]]:
    """Each loads a library of its own, which the other formats need not wait for."""
    match found:
        case "pdf":
            from redraft.formats.pdf import read_pdf

            return read_pdf
        case "image":
            from redraft.formats.image import read_image

            return read_image
        case "docx":
            from redraft.formats.docx import read_docx

            return read_docx
        case "xlsx":
            from redraft.formats.xlsx import read_sheets

            return read_sheets
        case "email":
            from redraft.formats.email import read_email

            return lambda document: read_email(document, read_pages)
        case "html":
            from redraft.formats.html import read_html

            return read_html
        case "xml":
            from redraft.formats.xml import read_xml

            return read_xml
    from redraft.formats.text import decode

    return lambda document: [PageText(decode(document.name, document.content, document.encoding).strip())]
