"""The parts of a Word document that hold its text, as XML."""

import io
from collections.abc import Iterator
from typing import Any

from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PACKAGE_URI, PackURI
from docx.opc.phys_pkg import PhysPkgReader
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

_NOTES = (RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES, RELATIONSHIP_TYPE.FOOTER)


def shown_parts(content: bytes) -> Iterator[Any]:
    """Headers, body, notes and footers, without their hidden text."""
    # Part by part: to open the whole package fails on a picture that is missing, which Word does not mind.
    package = PhysPkgReader(io.BytesIO(content))  # type: ignore[no-untyped-call]
    [main] = _linked(package, PACKAGE_URI, RELATIONSHIP_TYPE.OFFICE_DOCUMENT)
    names = [*_linked(package, main, RELATIONSHIP_TYPE.HEADER), main, *_linked(package, main, *_NOTES)]
    hiding = _hiding_styles(_parts(package, _linked(package, main, RELATIONSHIP_TYPE.STYLES)))
    return (_shown(part, hiding) for part in _parts(package, names))


def value_of(element: Any, name: str = "val") -> str:
    return str(element.get(qn(f"w:{name}"), ""))


def is_on(flag: Any) -> bool:
    return value_of(flag) not in ("0", "false", "off")


def _linked(package: Any, source: PackURI, *kinds: str) -> list[PackURI]:
    links = parse_xml(package.rels_xml_for(source) or "<Relationships/>")
    targets = (link.get("Target") for kind in kinds for link in links if link.get("Type") == kind)
    return [PackURI.from_rel_ref(source.baseURI, target) for target in targets]


def _parts(package: Any, names: list[PackURI]) -> Iterator[Any]:
    return (parse_xml(package.blob_for(name)) for name in names)


def _hiding_styles(parts: Iterator[Any]) -> set[str]:
    styles = {value_of(one, "styleId"): one for part in parts for one in part.iterfind("{*}style")}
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
