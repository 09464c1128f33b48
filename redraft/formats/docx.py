"""A Word document's text, with its tracked changes accepted."""

import re
import string
from collections.abc import Iterator
from typing import Any

from redraft.formats.docx_numbering import MARKER, Numbering
from redraft.formats.docx_parts import is_on, number_at, parts_of, value_of
from redraft.formats.pages import Document, PageText, Unreadable, row_of, superscript

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# A paragraph, and an equation's fractions and roots.
_AROUND = {"p": "\n{}\n", "num": " {}/", "den": "{} ", "rad": "√{}"}
# Deleted text; a paragraph's settings, which list tab stops; furigana.
_UNSEEN = {"del", "moveFrom", "pPr", "rt"}
# The Symbol font draws these in the place of others. Without its table, 50 µg would read as 50 mg.
_SYMBOLS = str.maketrans(
    f"{string.ascii_letters}-\xa3\xb3\xb4\xb7\xb8\xb9\xbb",
    "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ\u2212≤≥\u00d7•÷≠≈",
)
_MAX_SPAN = 64
# Marks each end of a struck-out run, as XML cannot hold it. Two in a row are within one struck-out text.
_STRIKE_END = "\0"
_BETWEEN_WORDS = re.compile(rf"(?<=\w){_STRIKE_END}(?=\w)")


def read_docx(document: Document) -> list[PageText]:
    """It has no pages: those are made when it is laid out."""
    parts = parts_of(document.content)
    texts = map(_text, map(Numbering(parts).marked, parts.shown))
    # Each section has its own header, which is mostly the same.
    lines = (line.rstrip() for text in dict.fromkeys(texts) for line in text.split("\n"))
    return [PageText("\n".join(filter(None, lines)))]


def _text(element: Any) -> str:
    name = _name(element)
    if name in _UNSEEN:
        return ""
    if name == "t":
        return element.text or ""
    if name == "AlternateContent":
        # A text box is there twice, and an emoji only in the copy for older programs.
        return next(filter(None, map(_text, element)), "")
    if name == "altChunk":
        raise Unreadable("has a part that is embedded in another format; open it in Word and save it")
    if name == "sym":
        return _symbol(element)
    if name == "ddList":
        choices = dict(enumerate(map(value_of, element.iterfind("{*}listEntry"))))
        return choices.get(number_at(element, "{*}result", 0), "")
    if name == "checkBox":
        state = [*element.iterfind("{*}checked"), *element.iterfind("{*}default")]
        return "[x]" if state and is_on(state[0]) else "[ ]"
    if name == "tr":
        cells = [text for cell in _cells(element) for text in (_text(cell), *[""] * (_span(cell) - 1))]
        cells[:0] = [""] * min(number_at(element, "{*}trPr/{*}gridBefore", 0), _MAX_SPAN)
        # A table around a table, or around one cell, only lays the page out.
        is_layout = len(cells) == 1 or element.find(".//{*}tbl") is not None
        return "".join(cells) if is_layout else row_of(cells) + "\n"
    inner = _CHARACTERS.get(name) or "".join([_text(child) for child in element])
    if name == "r":
        return _as_styled(inner, {_name(style): style for style in element.iterfind("{*}rPr/*")})
    if name == "p":
        inner = _BETWEEN_WORDS.sub(" ", inner.replace(_STRIKE_END * 2, "")).replace(_STRIKE_END, "")
        if marker := element.get(MARKER):
            # With a space, heading 3 and 250 would be 3 250.
            inner = marker + ("\t" if inner[:1].isdigit() else " ") + inner
    # An equation's exponent, or a root's degree.
    return superscript(inner) if name in ("sup", "deg") else _AROUND.get(name, "{}").format(inner)


def _as_styled(text: str, styles: dict[str, Any]) -> str:
    if "rFonts" in styles and value_of(styles["rFonts"], "ascii") == "Symbol":
        text = _in_symbol_font(text)
    if "vertAlign" in styles and value_of(styles["vertAlign"]) == "superscript":
        text = superscript(text)
    is_struck = any(is_on(styles[name]) for name in ("strike", "dstrike") if name in styles)
    return f"{_STRIKE_END}{text}{_STRIKE_END}" if is_struck else text


def _symbol(element: Any) -> str:
    """Those of other fonts, such as Wingdings, are marked as unknown."""
    return (
        _in_symbol_font(chr(int(value_of(element, "char"), 16))) if value_of(element, "font") == "Symbol" else "\ufffd"
    )


def _in_symbol_font(text: str) -> str:
    """Word may store its characters in the private area, from F000 on."""
    return "".join(chr(ord(one) % 0x100).translate(_SYMBOLS) if ord(one) >> 8 in (0, 0xF0) else one for one in text)


def _cells(element: Any) -> Iterator[Any]:
    """A cell may stand inside a content control."""
    for child in element:
        yield from [child] if _name(child) == "tc" else _cells(child)


def _span(cell: Any) -> int:
    return min(number_at(cell, "{*}tcPr/{*}gridSpan", 1), _MAX_SPAN)


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]
