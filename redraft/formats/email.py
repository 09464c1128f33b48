"""An e-mail: its headers and body, and then each attachment as the document that it is."""

from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from email import errors, message_from_bytes, policy
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from typing import Any

from redraft.formats.detection import encoding_for
from redraft.formats.html import read_html
from redraft.formats.pages import Document, PageText, Unreadable
from redraft.schemas.reading import Format
from redraft.schemas.text import one_line, storable

MAX_ATTACHMENTS = 100
MAX_DEPTH = 5

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_MARKUPS: dict[str, Format] = {
    "text/html": "html",
    "text/xml": "xml",
    "application/xml": "xml",
    "message/rfc822": "email",
}
# A picture in the body that is smaller than this is a logo or an icon.
_LOGO_BYTES = 30_000

# As they are written. Parsed, addresses end at a semicolon between two, and a date loses its PM.
_REGISTRY = HeaderRegistry()
for _name in _HEADERS:
    _REGISTRY.map_to_type(_name, UnstructuredHeader)  # type: ignore[arg-type]
_POLICY = policy.default.clone(header_factory=_REGISTRY, refold_source="none")

ReadPages = Callable[[Document], list[PageText]]


def read_email(document: Document, read_pages: ReadPages) -> list[PageText]:
    if document.depth > MAX_DEPTH:
        raise Unreadable(f"is attached within more than {MAX_DEPTH} e-mails")
    message = message_from_bytes(document.content.lstrip(b"\xef\xbb\xbf\r\n"), policy=_POLICY)
    if not message.keys():
        raise Unreadable("is no e-mail: it has no headers")
    if message.get_content_type() == "multipart/encrypted" or message.get_param("smime-type") == "enveloped-data":
        raise Unreadable("is encrypted")
    if any(isinstance(defect, errors.CloseBoundaryNotFoundDefect) for defect in message.defects):
        raise Unreadable("is cut short: its last part has no end")
    parts = [part for part in _parts(message) if not _is_decoration(part)]
    if sum(not _is_body(part) for part in parts) > MAX_ATTACHMENTS:
        raise Unreadable(f"has more than {MAX_ATTACHMENTS} attachments")

    body, attached = ["\n".join(f"{name}: {message[name]}" for name in _HEADERS if message[name])], []
    for number, part in enumerate(parts, 1):
        inner = _as_document(part, number, document)
        try:
            pages = read_pages(inner) if inner.content.strip() or part.get_filename() else []
        except Unreadable as cause:
            # The rest may hold what is asked. If not, the model can say what is missing.
            pages = [PageText(f"(Not read: it {cause}.)")]
        if _is_body(part):
            body += [page.text or "" for page in pages]
        else:
            attached += [page._replace(label=", ".join(filter(None, [inner.name, page.label]))) for page in pages]
    return [PageText("\n\n".join(filter(None, body)), "the e-mail" if attached else ""), *attached]


def _parts(message: Any) -> Iterator[Any]:
    if message.get_content_maintype() != "multipart" or not message.is_multipart():
        yield message
    elif message.get_content_subtype() == "alternative":
        # The HTML has the tables, and the plain text is often a stub. Either may have attachments beside it.
        leaves = [leaf for part in message.iter_parts() for leaf in _parts(part)]
        html = (leaf.get_payload(decode=True) for leaf in leaves if leaf.get_content_type() == "text/html")
        has_html = any(map(_has_words, html))
        is_spare = {id(leaf) for leaf in leaves if leaf.get_content_type() == "text/plain" and not leaf.get_filename()}
        yield from (leaf for leaf in leaves if not (has_html and id(leaf) in is_spare))
    else:
        for part in message.iter_parts():
            yield from _parts(part)


def _has_words(html: bytes) -> bool:
    with suppress(Unreadable):
        return bool(read_html(Document("", html))[0].text)
    return False


def _is_body(part: Any) -> bool:
    return part.get_content_maintype() == "text" and not (part.get_filename() or part.is_attachment())


def _is_decoration(part: Any) -> bool:
    is_inline_picture = part.get_content_maintype() == "image" and part["Content-ID"] and not part.is_attachment()
    is_logo = is_inline_picture and len(part.get_payload(decode=True) or b"") < _LOGO_BYTES
    return bool(is_logo or part.get_content_subtype().endswith("-signature"))


def _as_document(part: Any, number: int, email: Document) -> Document:
    is_message = part.is_multipart()
    content = (
        b"".join(inner.as_bytes() for inner in part.get_payload()) if is_message else part.get_payload(decode=True)
    )
    transfer = part.get("Content-Transfer-Encoding", "").lower()
    if is_message and transfer == "base64":
        # The parser leaves a message in it, as the standard forbids that. One cut short stays unread.
        with suppress(ValueError):
            content = b64decode(b"".join(content.split()), validate=True)
    # With a suffix, a body that quotes headers or XML is not taken for them.
    name = "body.txt" if _is_body(part) else one_line(storable(part.get_filename() or f"attachment {number}"), 100)
    markup = _MARKUPS.get(part.get_content_type())
    # A file that was converted as a whole still has its parts' old charsets.
    is_converted = email.encoding and transfer in ("", "7bit", "8bit") and not (content or b"").isascii()
    encoding = email.encoding if is_converted else encoding_for(part.get_content_charset())
    return Document(
        name, content or b"", markup, None if is_message else encoding, ocr=email.ocr, depth=email.depth + 1
    )
