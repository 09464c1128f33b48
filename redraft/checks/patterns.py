"""Users' regular expressions, which no text can keep running for long."""

import regex

PATTERN_SECONDS = 2


class SlowPattern(Exception):
    def __init__(self, pattern: str):
        super().__init__(f"Matching /{pattern}/ took over {PATTERN_SECONDS} s on this text.")


def require_pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


def search(pattern: str, text: str) -> bool:
    try:
        return bool(regex.search(pattern, text, timeout=PATTERN_SECONDS))
    except TimeoutError:
        raise SlowPattern(pattern) from None
