"""XML as an outline: each element's name with its text, and its attributes and children indented below it."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from redraft.formats.detection import declared_encoding
from redraft.formats.pages import Document, PageText, Unreadable
from redraft.formats.text import decode
from redraft.schemas.text import one_line


def read_xml(document: Document) -> list[PageText]:
    xml = decode(document.name, document.content, document.encoding or declared_encoding(document.content))
    # No entity is taken from a file or the network, and libxml2 bounds how far the others may expand.
    parser = etree.XMLParser(encoding="utf-8", resolve_entities="internal", remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(xml.lstrip().encode(errors="replace"), parser)
    except etree.XMLSyntaxError as error:
        raise Unreadable(f"is not well-formed XML: {one_line(error.msg, 200)}; `raw: true` sends it as it is") from None
    # As in 10<br/>20.
    for empty in root.xpath("//*[not(node())]"):
        empty.text = " "
    return [PageText("\n".join(_outline(root, "")))]


def _outline(element: Any, indent: str) -> Iterator[str]:
    # Where markup stands within a sentence, the sentence stays whole.
    is_prose = any((text or "").strip() for text in (element.text, *(child.tail for child in element)))
    text = " ".join("".join(element.itertext()).split()) if is_prose else ""
    yield f"{indent}{_local(element.tag)}: {text}".rstrip()
    for one in element.iter() if is_prose else [element]:
        yield from (f"{indent}  @{_local(name)}: {value}" for name, value in one.items())
    for child in [] if is_prose else element:
        yield from _outline(child, f"{indent}  ")


def _local(name: str) -> str:
    return name.rpartition("}")[2]
