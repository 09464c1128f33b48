"""The parts of a Word document that settle its text, as XML."""

import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from zipfile import BadZipFile

from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PACKAGE_URI, PackURI
from docx.opc.phys_pkg import PhysPkgReader
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

_NOTES = (RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES, RELATIONSHIP_TYPE.FOOTER)


class Parts(NamedTuple):
    # Headers, body, notes and footers, without their hidden text.
    shown: Iterator[Any]
    # By id.
    styles: dict[str, Any]
    numbering: list[Any]


def parts_of(content: bytes) -> Parts:
    # Part by part: to open the whole package fails on a picture that is missing, which Word does not mind.
    package = PhysPkgReader(io.BytesIO(content))  # type: ignore[no-untyped-call]
    [main] = _linked(package, PACKAGE_URI, RELATIONSHIP_TYPE.OFFICE_DOCUMENT)
    names = [*_linked(package, main, RELATIONSHIP_TYPE.HEADER), main, *_linked(package, main, *_NOTES)]
    styles = by_id(_parts(package, _linked(package, main, RELATIONSHIP_TYPE.STYLES)), "style", "styleId")
    hiding = _hiding_styles(styles)
    numbering = []
    # Where these rules are missing or damaged, the text can still be read.
    with suppress(KeyError, SyntaxError, BadZipFile, zlib.error):
        numbering = [*_parts(package, _linked(package, main, RELATIONSHIP_TYPE.NUMBERING))]
    return Parts((_shown(part, hiding) for part in _parts(package, names)), styles, numbering)


def by_id(parents: Iterable[Any], tag: str, attribute: str) -> dict[str, Any]:
    return {value_of(child, attribute): child for parent in parents for child in parent.iterfind(f"{{*}}{tag}")}


def value_of(element: Any, name: str = "val") -> str:
    return str(element.get(qn(f"w:{name}"), ""))


def value_at(element: Any, path: str) -> str:
    found = element.find(path)
    return "" if found is None else value_of(found)


def number_at(element: Any, path: str, default: int) -> int:
    value = value_at(element, path)
    return int(value) if value.isdecimal() else default


def is_on(flag: Any) -> bool:
    return value_of(flag) not in ("0", "false", "off")


def _linked(package: Any, source: PackURI, *kinds: str) -> list[PackURI]:
    links = parse_xml(package.rels_xml_for(source) or "<Relationships/>")
    targets = (link.get("Target") for kind in kinds for link in links if link.get("Type") == kind)
    return [PackURI.from_rel_ref(source.baseURI, target) for target in targets]


def _parts(package: Any, names: list[PackURI]) -> Iterator[Any]:
    return (parse_xml(package.blob_for(name)) for name in names)


def _hiding_styles(styles: dict[str, Any]) -> set[str]:
    hiding = set[str]()
    # A style may come before the one that it is based on.
    while more := {name for name, one in styles.items() if _is_hidden(one, one.findall("{*}basedOn"), hiding)} - hiding:
        hiding |= more
    return hiding


def _shown(root: Any, hiding: set[str]) -> Any:
    # Most documents have no hiding style, and to look up each run's styles takes a third of their reading.
    for run in root.findall(".//{*}r" if hiding else ".//{*}r/{*}rPr/{*}vanish/../.."):
        paragraph = next(run.iterancestors("{*}p"), run)
        if _is_hidden(run, run.findall("{*}rPr/{*}rStyle") + paragraph.findall("{*}pPr/{*}pStyle"), hiding):
            run.clear()
    return root


def _is_hidden(element: Any, styles: list[Any], hiding: set[str]) -> bool:
    """Each style toggles it, so a hiding style within a hidden paragraph shows its text."""
    own = element.find("{*}rPr/{*}vanish")
    return sum(value_of(style) in hiding for style in styles) == 1 if own is None else is_on(own)
