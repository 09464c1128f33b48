"""A source that is a CSV file, whose commas part its cells and no number's digits."""

import re

# Prose has a space after a comma, and a number has digits on both sides of it.
_HEADER = re.compile(r"(?=.*(?:[^\d\n],|,\D))(?:(?:\"[^\"\n]*+\"|[^,\n]*+),(?!\s))++.*\n")
_QUOTED = re.compile(r'"[^"]*"')


def with_cells_apart(text: str) -> str:
    """With bars between its cells, so that all else stays where it is. Any other text is left as it is."""
    if not _HEADER.match(text):
        return text
    rows = list(filter(None, _QUOTED.sub("", text).split("\n")))
    if len(rows) < 2 or len({row.count(",") for row in rows}) > 1:
        return text
    return re.sub(f"({_QUOTED.pattern})|,", lambda match: match[1] or "|", text)
