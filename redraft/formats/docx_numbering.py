"""The numbers of a Word document's lists, headings and clauses, which it stores as rules and not as text."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from string import ascii_uppercase
from typing import Any, NamedTuple

from redraft.formats.docx_parts import Parts, by_id, is_on, number_at, value_at

# An attribute of ours: the number before a paragraph.
MARKER = "redraft-marker"

_ROMAN = {"M": 1000, "CM": 900, "D": 500, "CD": 400, "C": 100, "XC": 90, "L": 50, "XL": 40}
_ROMAN |= {"X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}
_MAX_NUMBER = 9_999
_MAX_BASES = 50
_LIST_ID = "{*}pPr/{*}numPr/{*}numId"
_DEPTH = "{*}pPr/{*}numPr/{*}ilvl"
_PLACEHOLDER = re.compile(r"%([1-9])")


def _roman(number: int) -> str:
    numeral = ""
    for letters, value in _ROMAN.items():
        times, number = divmod(number, value)
        numeral += letters * times
    return numeral


def _letters(number: int) -> str:
    """After Z come AA and BB."""
    rounds, at = divmod(number - 1, 26)
    return ascii_uppercase[at] * (rounds + 1)


# A list in any other format gets no marker, rather than one that its reader has not seen.
_FORMATS: dict[str, Callable[[int], str]] = {
    "decimal": str,
    "decimalZero": "{:02}".format,
    "upperLetter": _letters,
    "lowerLetter": lambda number: _letters(number).lower(),
    "upperRoman": _roman,
    "lowerRoman": lambda number: _roman(number).lower(),
    "none": lambda _: "",
}


class _Level(NamedTuple):
    # Such as "%1.%2": the numbers of the first two levels.
    template: str
    format: str
    start: int
    # It starts again after a paragraph at one of so many outer levels.
    restarted_by: int
    # Whether it shows all levels in digits, as Section 2.1 does under Article II.
    is_legal: bool
    style: str


class _List(NamedTuple):
    # Lists with one definition count on from each other.
    definition: str
    levels: dict[int, _Level]
    # The levels that start again at its first paragraph there.
    restarts: set[int]


class Numbering:
    def __init__(self, parts: Parts):
        self._styles = parts.styles
        self._instances = by_id(parts.numbering, "num", "numId")
        self._definitions = by_id(parts.numbering, "abstractNum", "abstractNumId")
        self._list, self._of_style = cache(self._read_list), cache(self._read_style)

    def marked(self, part: Any) -> Any:
        counts = defaultdict[str, dict[int, int]](dict)
        for paragraph in part.iterfind(".//{*}p/{*}pPr/..") if self._instances else ():
            list_id, depth = self._place_of(paragraph)
            if list_id in self._instances and depth in (found := self._list(list_id)).levels and _is_counted(paragraph):
                _count(found, depth, counts[found.definition])
                # Word skips a number by hiding a paragraph. In a table, a number may be all that a cell shows.
                if any(one.text for one in paragraph.iter("{*}t")) or paragraph.getparent().tag.endswith("}tc"):
                    paragraph.set(MARKER, _marker(found.levels, depth, counts[found.definition]))
        return part

    def _place_of(self, paragraph: Any) -> tuple[str, int]:
        list_id, depth = self._of_style(value_at(paragraph, "{*}pPr/{*}pStyle"))
        return value_at(paragraph, _LIST_ID) or list_id, number_at(paragraph, _DEPTH, depth)

    def _read_style(self, name: str) -> tuple[str, int]:
        """The list and the level that a style gives its paragraphs, or else the one that it is based on."""
        names = [name]
        while names[-1] in self._styles and len(names) < _MAX_BASES:
            names.append(value_at(self._styles[names[-1]], "{*}basedOn"))
        styles = [self._styles[name] for name in names[:-1]]
        list_id = next(filter(None, (value_at(style, _LIST_ID) for style in styles)), "")
        levels = self._list(list_id).levels if list_id in self._instances else {}
        linked = {level.style: depth for depth, level in levels.items()}
        depths = (number_at(style, _DEPTH, linked.get(name, -1)) for name, style in zip(names, styles, strict=False))
        return list_id, next((depth for depth in depths if depth >= 0), 0)

    def _read_list(self, list_id: str) -> _List:
        instance = self._instances[list_id]
        definition = self._definition_of(instance)
        elements = by_id([self._definitions[definition]] if definition in self._definitions else [], "lvl", "ilvl")
        overrides = by_id([instance], "lvlOverride", "ilvl")
        elements |= by_id(overrides.values(), "lvl", "ilvl")
        levels = {int(depth): _level(one, int(depth)) for depth, one in elements.items() if depth.isdecimal()}
        restarts = set()
        for depth, level in levels.items():
            if str(depth) in overrides and (start := number_at(overrides[str(depth)], "{*}startOverride", -1)) >= 0:
                levels[depth] = level._replace(start=start)
                restarts.add(depth)
        return _List(definition, levels, restarts)

    def _definition_of(self, instance: Any) -> str:
        """One may only name a list style, whose own definition then holds."""
        own = value_at(instance, "{*}abstractNumId")
        style = value_at(self._definitions[own], "{*}numStyleLink") if own in self._definitions else ""
        linked = (name for name, one in self._definitions.items() if value_at(one, "{*}styleLink") == style)
        return next(linked, own) if style else own


def _level(element: Any, depth: int) -> _Level:
    return _Level(
        template=value_at(element, "{*}lvlText"),
        format=value_at(element, ".//{*}numFmt") or "decimal",
        start=number_at(element, "{*}start", 0),
        restarted_by=number_at(element, "{*}lvlRestart", depth),
        is_legal=any(map(is_on, element.iterfind("{*}isLgl"))),
        style=value_at(element, "{*}pStyle"),
    )


def _is_counted(paragraph: Any) -> bool:
    """Not one whose removal is a tracked change, nor the copy of a text box for older programs."""
    removals = (paragraph.find(f"{{*}}pPr/{{*}}rPr/{{*}}{name}") for name in ("del", "moveFrom"))
    return all(found is None for found in (*removals, *paragraph.iterancestors("{*}Fallback")))


def _count(found: _List, depth: int, counts: dict[int, int]) -> None:
    if depth in found.restarts:
        found.restarts.remove(depth)
        counts.pop(depth, None)
    for other, level in found.levels.items():
        if other < depth:
            counts.setdefault(other, level.start)
        elif other == depth:
            counts[other] = counts.get(other, level.start - 1) + 1
        elif depth < level.restarted_by:
            counts.pop(other, None)


def _marker(levels: dict[int, _Level], depth: int, counts: dict[int, int]) -> str:
    own = levels[depth]
    pieces = _PLACEHOLDER.split(own.template)
    for at in range(1, len(pieces), 2):
        if not 0 <= counts.get(shown := int(pieces[at]) - 1, -1) <= _MAX_NUMBER or shown not in levels:
            return ""
        name = levels[shown].format
        if own.is_legal and name not in ("decimalZero", "none"):
            name = "decimal"
        if name not in _FORMATS:
            return ""
        pieces[at] = _FORMATS[name](counts[shown])
    return "" if own.format == "bullet" else "".join(pieces).strip()
