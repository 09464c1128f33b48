"""SEARCH and REPLACE blocks, applied to a file's text. All other bytes are kept."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from itertools import islice

from redraft.answers.errors import unusable
from redraft.answers.fences import REPLACE, SEARCH
from redraft.answers.omissions import require_no_placeholder
from redraft.answers.outline import is_copy, is_prose, is_sentence, python_tree, quotes, shape, stripped_lines
from redraft.schemas.text import lines_of, one_line

FORM = "<<<<<<< SEARCH, the old lines, =======, the new lines, >>>>>>> REPLACE"

_MAX_DIVIDERS = 50
_INDENT_MATTERS = (".py", ".yaml", ".yml", ".md", ".rst")
_DIVIDER = re.compile(r"\s*={3,}\s*")
_GARBLED = re.compile(r"(?:<{5,}|>{5,}) ?(?:[A-Z]+\W*)?|[<>=+-]+ ?(?:SEARCH|REPLACE)\b.*")
_BLANK_ENDS = re.compile(r"\A(?:\r?\n)+|(?<=[^\r\n]\n)\n+\Z|(?<=[^\n]\r\n)(?:\r\n)+\Z")
_REMARK = re.compile(r"(?:#|//|\.\.\.|…|[-*] |\d+\. ).*")
# From strict to lenient: models often get the space at either end of a line wrong.
_COMPARISONS: list[Callable[[str], str]] = [lambda line: line.rstrip("\r\n"), str.rstrip, str.strip]


def is_search_replace(block: str) -> bool:
    return any(map(SEARCH.fullmatch, lines_of(block)))


def is_marker(line: str) -> bool:
    return bool(SEARCH.fullmatch(line) or REPLACE.fullmatch(line) or _GARBLED.fullmatch(line.strip()))


def require_no_marker(path: str, new: str, old: str) -> None:
    """One that is not read as a marker would be written into the file."""
    for line in filter(is_marker, stripped_lines(new)):
        if line not in old:
            raise unusable(f"The marker {one_line(line, 40)!r} is garbled or misplaced. Each change is {FORM}.", path)


def apply_changes(path: str, text: str, block: str, newline: str) -> str:
    # A change that is sent twice is meant once.
    for marker, body in dict.fromkeys(_changes(path, block, text)):
        search, replacement = _divide(path, text, marker, list(body))
        require_no_marker(path, replacement, text)
        require_no_placeholder(path, search, replacement)
        text = _replace(path, text, search.replace("\n", newline), replacement.replace("\n", newline))
    return text


def _changes(path: str, block: str, text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each SEARCH marker, and the lines from there to its REPLACE marker."""
    marker, context = "", set(stripped_lines(text))
    body: list[str] = []
    for line in lines_of(block):
        if marker and REPLACE.fullmatch(line):
            yield marker, tuple(body)
            marker, body = "", []
        elif marker:
            body.append(line.removeprefix("\ufeff"))
        elif SEARCH.fullmatch(line):
            marker = line
        elif (stray := line.strip()) and not (stray in context or is_sentence(stray) or _REMARK.fullmatch(stray)):
            raise unusable(f"{one_line(stray, 80)!r} stands outside the changes. Each change is {FORM}.", path)
    if marker:
        raise unusable("A SEARCH block lacks its ======= line or its >>>>>>> REPLACE line.", path)


def _divide(path: str, text: str, marker: str, body: list[str]) -> tuple[str, str]:
    """The file may have lines of ======= too, so the divider is the first one that does not quote it."""
    known = stripped_lines(text)
    rules = [at for at, line in enumerate(body) if _DIVIDER.fullmatch(line)]
    usual = [at for at in rules if len(body[at].strip()) in (7, marker.count("<"))]
    dividers = usual or [at for at in rules if body[at].strip() not in known]
    if not dividers:
        raise unusable("A SEARCH block lacks its ======= line or its >>>>>>> REPLACE line.", path)
    quoting = (
        at for at in dividers[:-1][:_MAX_DIVIDERS] if not _starts(known, stripped_lines("".join(body[: at + 1])))
    )
    divider = next(quoting, dividers[-1]) if body[: dividers[0]] else dividers[0]
    for at in dividers:
        if at > divider and not _is_content(path, body, at, divider, known):
            raise unusable("A SEARCH block has more than one ======= line. Send one, or the whole file.", path)
    search, replacement = "".join(body[:divider]), "".join(body[divider + 1 :])
    indent = _indent(marker)
    return search, replacement if search.strip() else _shifted(replacement, indent, "") or replacement


def _is_content(path: str, body: list[str], at: int, divider: int, known: list[str]) -> bool:
    rule, title = body[at].strip(), body[at - 1].strip()
    if rule in map(str.strip, body[:divider]):
        return True
    is_underline = is_prose(path) and at - 1 > divider and 0 < len(title) <= len(rule)
    return is_underline or (rule in known and divider + 1 < at < len(body) - 1)


def _replace(path: str, text: str, search: str, replacement: str) -> str:
    if not search.strip():
        if text.strip():
            raise unusable("The SEARCH part is empty, but the file is not. Quote the lines to replace.", path)
        return replacement
    lines, wanted = lines_of(text), lines_of(search)
    for compare in _COMPARISONS:
        if starts := _starts(list(map(compare, lines)), list(map(compare, wanted))):
            _require_one(path, [at + 1 for at in starts])
            start, end = starts[0], starts[0] + len(wanted)
            found = "".join(lines[start:end])
            readings = _indented(found, search, replacement) if compare is str.strip else [replacement]
            ended = readings if found.endswith("\n") else map(_without_newline, readings)
            results = ["".join([*lines[:start], reading, *lines[end:]]) for reading in ended]
            return _only(path, results, found, is_first_likely=_indent(search) == _indent(replacement))
    if (bare := _BLANK_ENDS.sub("", search)) != search:
        # Blank lines around it that the file does not have.
        return _replace(path, text, bare, _BLANK_ENDS.sub("", replacement))
    return _replace_within_lines(path, text, search, replacement)


def _starts(lines: list[str], wanted: list[str]) -> list[int]:
    """The first places where these lines stand."""
    text, part = ("\n".join(["", *side, ""]) for side in (lines, wanted))
    places: list[int] = []
    while len(places) < 10 and (at := text.find(part, places[-1] + 1 if places else 0)) >= 0:
        places.append(at)
    return [text.count("\n", 0, at) for at in places]


def _indented(found: str, search: str, replacement: str) -> list[str]:
    """What a replacement may mean, where its search text was indented otherwise than the file."""
    if not replacement.strip():
        return [replacement]
    have, typed = _indent(found), _indent(search)
    old, new = (typed.removesuffix(have), "") if typed.endswith(have) else ("", have.removesuffix(typed))
    readings = []
    if is_copy(_shifted(search, old, new) or "", found):
        readings.append(_shifted(replacement, old, new))
    if _indent(replacement) == typed and is_copy(have + search.removeprefix(typed), found):
        # Only the first line of each lost its indent.
        readings.append(have + replacement.removeprefix(typed))
    if _indent(replacement) == have != typed:
        readings.append(replacement)
    return [reading for reading in dict.fromkeys(readings) if reading]


def _shifted(text: str, old: str, new: str) -> str | None:
    lines = lines_of(text)
    if not all(line.startswith(old) for line in lines if line.strip()):
        return None
    return "".join(new + line.removeprefix(old) if line.strip() else line for line in lines)


def _indent(text: str) -> str:
    first = next((line for line in lines_of(text) if line.strip()), "")
    return first[: len(first) - len(first.lstrip(" \t"))]


def _only(path: str, results: list[str], found: str, *, is_first_likely: bool) -> str:
    trees = {result: tree for result in results if (tree := python_tree(path, result))}
    results = list(trees) or results
    if results and is_first_likely:
        return results[0]
    mean_the_same = len({tuple(shape(tree)) for tree in trees.values()}) == 1 or not path.endswith(_INDENT_MATTERS)
    if len(results) == 1 or (results and mean_the_same):
        return results[-1]
    first = found.strip("\r\n").partition("\n")[0].rstrip()[:200]
    raise unusable(f"The SEARCH text is not indented as in the file, where it starts {first!r}. Indent both so.", path)


def _replace_within_lines(path: str, text: str, search: str, replacement: str) -> str:
    fragment = _without_newline(search)
    # `x = 1` is no part of `max = 1.5`.
    opening, closing = r"(?<!\w)" * fragment[0].isalnum(), r"(?!\w|\.\d)" * fragment[-1].isalnum()
    places = list(islice(re.finditer(opening + re.escape(fragment) + closing, text, re.ASCII), 10))
    if not places and quotes(search, text):
        raise unusable(f"The SEARCH text that starts {one_line(search, 80)!r} has other blank lines in the file.", path)
    if not places:
        nearest = get_close_matches(search.lstrip().partition("\n")[0][:200], stripped_lines(text)[:5000], n=1)
        hint = f" The nearest line is {one_line(nearest[0], 200)!r}." if nearest else ""
        raise unusable(f"The SEARCH text that starts {one_line(search, 80)!r} is not in the file.{hint}", path)
    _require_one(path, [text.count("\n", 0, place.start()) + 1 for place in places])
    head, new, tail = text[: places[0].start()], _without_newline(replacement), text[places[0].end() :]
    readings, indent = [new], head.rpartition("\n")[2]
    if indent.isspace() and "\n" in new and "\n" not in fragment:
        # The search text lost its indent, and so may each line of the replacement have.
        readings.insert(0, new.replace("\n", f"\n{indent}"))
    return _only(path, [head + reading + tail for reading in readings], indent + fragment, is_first_likely=False)


def _require_one(path: str, line_numbers: list[int]) -> None:
    if len(line_numbers) > 1:
        places = " and ".join(map(str, line_numbers))
        raise unusable(f"The SEARCH text stands at lines {places}. Quote more, so that it matches once.", path)


def _without_newline(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")
