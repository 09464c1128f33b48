"""One block applied to one file's text: whole, or by search and replace. All other bytes are kept."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches

from redraft.answers.fences import DIVIDER, REPLACE, SEARCH, Block
from redraft.answers.unusable import unusable
from redraft.schemas.text import lines_of, one_line

_BOM = "\ufeff"
_DIFF = re.compile(r"diff --git |--- \S.*\n\+\+\+ \S|@@ .*@@")
_ELISION = re.compile(
    r"^[ \t]*(?:#|//|/\*|<!--|--)[ (\[]*(?:(?:\.\.\.|…).{0,40}\b(?:rest|existing|unchanged|remaining|same|omitted)\b"
    r"|(?:the )?rest of (?:the )?(?:file|code|module|class)\b).*",
    re.IGNORECASE | re.MULTILINE,
)

# From strict to lenient: models often get the spaces at the ends of lines wrong.
_COMPARISONS: list[Callable[[str], str]] = [lambda line: line.rstrip("\r\n"), str.rstrip]


def is_search_replace(block: str) -> bool:
    return any(map(SEARCH.fullmatch, lines_of(block)))


def rewrite(path: str, text: str, fenced: Block) -> str:
    block = fenced.text
    bom = _BOM if text.startswith(_BOM) else ""
    text = text.removeprefix(_BOM)
    newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
    if not is_search_replace(block):
        _require_whole(path, text, fenced)
        return bom + (block.removeprefix(_BOM).removesuffix("\n") + "\n").replace("\n", newline)
    for search, replacement in _pairs(path, block):
        text = _replace(path, text, search.replace("\n", newline), replacement.replace("\n", newline))
    return bom + text


def _require_whole(path: str, text: str, block: Block) -> None:
    """Taken at its word, such a block would wipe out most of the file, and tests may not notice."""
    is_diff = block.info.lower() in ("diff", "patch") or _DIFF.match(block.text)
    if is_diff and not path.endswith((".diff", ".patch")):
        raise unusable("The block is a diff. Write the whole file, or SEARCH and REPLACE blocks.", path)
    for elision in _ELISION.findall(block.text) if text.strip() else []:
        if elision.strip() not in text:
            raise unusable(
                f"{elision.strip()!r} leaves part of the file out. Write all of it, or use SEARCH blocks.", path
            )


def _pairs(path: str, block: str) -> Iterator[tuple[str, str]]:
    parts: list[str] = []
    for line in lines_of(block):
        if not parts:
            parts = [""] if SEARCH.fullmatch(line) else []
        elif len(parts) == 1 and DIVIDER.fullmatch(line):
            parts.append("")
        elif len(parts) == 2 and REPLACE.fullmatch(line):
            yield parts[0].removeprefix(_BOM), parts[1].removeprefix(_BOM)
            parts = []
        else:
            parts[-1] += line
    if parts:
        raise unusable("A SEARCH block lacks its ======= line or its >>>>>>> REPLACE line.", path)


def _replace(path: str, text: str, search: str, replacement: str) -> str:
    if not search.strip():
        if text.strip():
            raise unusable("The SEARCH part is empty, but the file is not. Quote the lines to replace.", path)
        return replacement
    lines, wanted = lines_of(text), lines_of(search)
    for compare in _COMPARISONS:
        have, want = list(map(compare, lines)), list(map(compare, wanted))
        starts = [at for at, line in enumerate(have) if line == want[0] and have[at : at + len(want)] == want]
        if starts:
            _require_one(path, [at + 1 for at in starts])
            end = starts[0] + len(want)
            if not lines[end - 1].endswith("\n"):
                replacement = _without_newline(replacement)
            return "".join([*lines[: starts[0]], replacement, *lines[end:]])

    fragment = _without_newline(search)
    if fragment not in text:
        nearest = get_close_matches(wanted[0], lines[:5000], n=1)
        hint = f" The nearest line is {one_line(nearest[0], 200)!r}." if nearest else ""
        raise unusable(f"The SEARCH text that starts {one_line(search, 80)!r} is not in the file.{hint}", path)
    first, last = text.index(fragment), text.rindex(fragment)
    _require_one(path, [text.count("\n", 0, at) + 1 for at in sorted({first, last})])
    return text.replace(fragment, _without_newline(replacement))


def _require_one(path: str, line_numbers: list[int]) -> None:
    if len(line_numbers) > 1:
        places = " and ".join(map(str, line_numbers[:10]))
        raise unusable(f"The SEARCH text stands at lines {places}. Quote more, so that it matches once.", path)


def _without_newline(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")
