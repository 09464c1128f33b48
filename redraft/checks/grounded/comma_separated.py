"""A source that is a CSV file, whose commas part its cells and no number's digits."""

import re

# Two names, or more cells of any kind. Prose has a space after a comma, and a number has digits on both sides of it.
_HEADER = re.compile(r"\w*,[^\W\d]\w*|(?=.*(?:\D,|,\D))(?:[^,;\t]*+,(?! )){2,}+[^,;\t]*")
_QUOTED = re.compile(r'"[^"]*"')


def is_csv(text: str) -> bool:
    """A few rows, such as one of totals, may be short."""
    if not _HEADER.fullmatch(_QUOTED.sub("quoted", text[:10_000].partition("\n")[0])):
        return False
    header, *rows = (row.count(",") for row in _QUOTED.sub("quoted", text).split("\n") if row)
    return bool(rows) and 2 * rows.count(header) >= len(rows) and 0 < min(rows) <= max(rows) <= header


def with_cells_apart(text: str) -> str:
    """With bars between its cells, so that all else stays where it is."""
    return re.sub(f"({_QUOTED.pattern})|,", lambda match: match[1] or "|", text)
