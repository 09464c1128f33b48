"""The words of a web page as a reader sees them, so that a quotation may run across its markup."""

import re
from typing import Any

from lxml import etree

from redraft.formats import flex_boxes, mathml
from redraft.formats.detection import declared_encoding
from redraft.formats.pages import Document, PageText, Unreadable, row_of, superscript
from redraft.formats.text import decode

_UNSEEN = {"script", "style", "template", "svg", "datalist", "annotation", "annotation-xml", "mphantom"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "br", "button", "caption", "center", "dd", "details"),
    *("dialog", "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4"),
    *("h5", "h6", "header", "hr", "legend", "li", "main", "nav", "ol", "option", "p", "pre", "section", "summary"),
    *("table", "td", "textarea", "th", "title", "tr", "ul"),
}
_SET_APART = ("sup", "label", "del", "s", "strike", "img", "math", "mtd")
_NOT_TYPED_INTO = ("hidden", "password", "file", "range", "color", "image", "button", "submit", "reset")
# An attribute of ours: the column in which a cell starts, or a row ends.
_COLUMN = "redraft-column"
# Another: the number before a list's item.
_MARKER = "redraft-marker"
_OTHER_MARKER = re.compile(r"list-style(?:-type)?\s*:(?!\s*decimal)|display\s*:", re.IGNORECASE)
_NOT_SHOWN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_AS_BLOCK = re.compile(r"display\s*:\s*block", re.IGNORECASE)
_SPACES = re.compile(r"\s+")


def read_html(document: Document) -> list[PageText]:
    html = decode(document.name, document.content, document.encoding or declared_encoding(document.content))
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    root = etree.fromstring(html.encode(errors="replace"), parser)
    if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
        raise Unreadable("is nested too deeply")
    # What follows the closing tag, such as a footer that a mail server adds, has a root of its own.
    roots = [] if root is None else [root, *root.itersiblings()]
    for section in {row.getparent() for one in roots for row in one.iter("tr")}:
        _place_cells(section)
    for ordered in [ordered for one in roots for ordered in one.iter("ol")]:
        _number_items(ordered)
    text = "".join(map(_text, roots))
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return [PageText("\n".join(filter(None, lines)).replace("\0", " "))]


def _text(element: Any, *, is_preformatted: bool = False) -> str:
    tag, style = element.tag, element.get("style", "")
    if tag in _UNSEEN or _is_hidden(element):
        return ""
    if tag == "input":
        return _entered(element)
    if tag == "select" and (chosen := element.findall(".//option[@selected]")):
        return f" {' '.join(' '.join(map(_text, chosen)).split())} "
    cells = _cells(element) if tag == "tr" else []
    # A table around a table, or around one cell, only lays the page out.
    if len(cells) > 1 and element.find(".//table") is None:
        texts = {int(cell.get(_COLUMN)): _text(cell) for cell in cells}
        return f"\n{row_of([texts.get(column, '') for column in range(int(element.get(_COLUMN)))])}\n"
    is_preformatted = is_preformatted or tag == "pre"
    pieces = [_spaced(element.text, is_preformatted)]
    for child in element:
        pieces += [_text(child, is_preformatted=is_preformatted), _spaced(child.tail, is_preformatted)]
    if tag in mathml.LAYOUTS:
        return mathml.formula(tag, [piece.strip() for piece in pieces[1::2]])
    text = flex_boxes.joined(pieces, style)
    if tag == "sup" and (superscript(text) != text or flex_boxes.ENDS_A_NUMBER.fullmatch(text)):
        return superscript(text)
    if tag == "li" and text.strip():
        text = element.get(_MARKER, "") + text.lstrip()
    edge = "\n" if tag in _BLOCKS or _AS_BLOCK.search(style) else " " if tag in _SET_APART else ""
    return f"{edge}{text}{edge}"


def _entered(field: Any) -> str:
    kind = field.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return " [ ] " if field.get("checked") is None else " [x] "
    return "" if kind in _NOT_TYPED_INTO else f" {field.get('value', '')} "


def _is_hidden(element: Any) -> bool:
    """Style sheets are not read. A formula that is hidden has a picture in its place, as on Wikipedia."""
    if len(element) == 1 and element[0].tag == "math" and not "".join(element.xpath("text()")).strip():
        return False
    return element.get("hidden") not in (None, "until-found") or bool(_NOT_SHOWN.search(element.get("style", "")))


def _spaced(text: str | None, is_preformatted: bool) -> str:
    """Spaces that have to stay are NUL until the others are gone."""
    return (text or "").expandtabs().replace(" ", "\0") if is_preformatted else _SPACES.sub(" ", text or "")


def _number_items(ordered: Any) -> None:
    """Only where the markup settles them: style sheets take the numbers from menus and from lists of products."""
    named = set(ordered.attrib)
    is_styled = bool(named & {"class", "id"} and not named & {"start", "type"}) or ordered.xpath("ancestor::nav")
    if is_styled or _OTHER_MARKER.search(ordered.get("style", "")):
        return
    items = [item for item in ordered.iterchildren("li") if not _is_hidden(item)]
    kind, step = ordered.get("type", "1"), -1 if "reversed" in named else 1
    number = _integer(ordered, "start", len(items) if step < 0 else 1)
    for item in items:
        number = _integer(item, "value", number)
        is_lettered = kind in ("a", "A") and 1 <= number <= 26
        if (kind == "1" or is_lettered) and not _OTHER_MARKER.search(item.get("style", "")):
            item.set(_MARKER, f"{chr(ord(kind) + number - 1) if is_lettered else number}. ")
        number += step


def _place_cells(section: Any) -> None:
    """Past those that reach down from the rows above, so that each stays under its heading."""
    # By column, the first row in which it is free.
    free_from: dict[int, int] = {}
    for number, row in enumerate(section.iterchildren("tr")):
        free_from, column = {taken: free for taken, free in free_from.items() if free > number}, 0
        for cell in _cells(row):
            while column in free_from:
                column += 1
            cell.set(_COLUMN, str(column))
            columns = range(column, column + min(_span(cell, "colspan"), 64))
            free_from |= dict.fromkeys(columns, number + _span(cell, "rowspan"))
        row.set(_COLUMN, str(max(free_from, default=-1) + 1))


def _cells(row: Any) -> list[Any]:
    children = (cell for child in row for cell in (child if child.tag == "form" else [child]))
    return [cell for cell in children if cell.tag in ("td", "th") and not _is_hidden(cell)]


def _span(cell: Any, name: str) -> int:
    return max(_integer(cell, name, 1), 1)


def _integer(element: Any, name: str, default: int) -> int:
    value = element.get(name, "")
    return int(value) if value.isdecimal() and len(value) < 5 else default
