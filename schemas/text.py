"""Small operations on text that came from users, models and checks."""

import hashlib
import re
import signal
from decimal import Decimal

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# For the `regex` package: a character that draws nothing, or only a blank that is not a space.
UNSEEN = r"(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\U0001d159]"
SENTENCE_END = r"[.!?।؟](?= )|[。\uff01\uff1f]"
# Where the start that tasks share may end, and so where a stored task may be cut.
LINE_OR_SENTENCE_END = re.compile(f"\n|{SENTENCE_END}")
_LEFT_OUT = re.compile(r"\n\[\.\.\. (\d[\d,]{0,14}) characters left out \.\.\.\]\n")


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot encode."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def tidy(text: str) -> str:
    """Without what Windows adds: a byte order mark, and a CR before each LF."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def shorten(text: str, limit: int) -> str:
    """Cut the middle out: the start says what was tried and the end what went wrong."""
    if len(text) <= limit:
        return text
    half = limit // 2
    middle = text[half:-half]
    # The text may have been shortened before.
    left_out = len(middle) + sum(int(cut[1].replace(",", "")) - len(cut[0]) for cut in _LEFT_OUT.finditer(middle))
    return f"{text[:half]}\n[... {left_out:,} characters left out ...]\n{text[-half:]}"


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def inert(text: str) -> str:
    """For reading: spell out the characters that steer a terminal, or that turn others around."""
    return _CONTROL.sub(lambda match: _spelt_out(match[0]), text.replace("\r\n", "\n"))


def visible(text: str) -> str:
    """For approving: spell out all that shows as nothing, even the joiners that scripts and emoji need."""
    import regex

    return regex.sub(UNSEEN, lambda match: _spelt_out(match[0]), text)


def _spelt_out(char: str) -> str:
    return ascii(char).strip("'")


def lines_of(text: str) -> list[str]:
    """Split after each LF and nowhere else, as git does; str.splitlines also splits at form feeds."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def plural(count: int, noun: str) -> str:
    suffix = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{suffix}"


def some_of(names: list[str], most: int = 10) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def exit_status(status: int) -> str:
    """A negative one is the signal that ended the process."""
    return f"status {status}" + (f" ({signal.strsignal(-status)})" if 0 < -status < signal.NSIG else "")


def dollars(amount: float | Decimal | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.{4 if amount >= 0.0001 else 6}f}"


def digest(content: str | bytes) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()
