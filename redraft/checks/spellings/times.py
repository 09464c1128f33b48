"""Times of day, on either clock."""

import re
from itertools import product

# Hour, minute and second.
Time = tuple[int, int, int]

# Not a time zone's offset.
_TIME = re.compile(
    r"(?<![\d:+])(?<!utc-)(?<!gmt-)(?<!:\d\d:\d\d-(?=\d\d:\d\d(?!:)))(\d\d?):(\d\d)(?::(\d\d))?(?: ?([ap])\.? ?m\b)?"
)


def times_in(text: str) -> set[Time]:
    """Of a folded text. Each is also given to the minute."""
    found = set[Time]()
    for written, minute, second, half in _TIME.findall(text):
        hour = int(written)
        # German has the word "am", so that leaves the hour as a reading.
        hours = {"p": [hour % 12 + 12], "a": [hour, 0 if hour == 12 else hour], "": [hour]}[half]
        found |= set(product(hours, [int(minute)], {int(second or 0), 0}))
    return found
