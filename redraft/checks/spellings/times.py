"""Times of day, on either clock."""

import re

# Hour, minute and second.
Time = tuple[int, int, int]

_TIME = re.compile(r"(?<![\d:])(\d\d?):(\d\d)(?::(\d\d))?(?: ?([ap])\.? ?m\b)?")


def times_in(text: str) -> set[Time]:
    """Of a folded text. Each is also given to the minute."""
    found = set[Time]()
    for written, minute, second, half in _TIME.findall(text):
        hour = int(written) % 12 + 12 * (half == "p") if half and int(written) <= 12 else int(written)
        found |= {(hour, int(minute), int(second or 0)), (hour, int(minute), 0)}
    return found
