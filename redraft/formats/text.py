"""Text files, with any line endings."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path

from redraft.schemas.errors import InputError
from redraft.schemas.exact_json import LONE_SURROGATE
from redraft.schemas.text import one_line, tidy

log = logging.getLogger("redraft")

# For a file that is read whole, and for one line of a file that is not.
MAX_BYTES = 100 * 2**20
MAX_LINE_CHARS = 10_000_000

_UTF_8 = ("ascii", "utf-8", "utf-8-sig")
# One code page only: offered cp1250 or cp1251 too, the detector reads "£12.50" as "Ł12.50" and "Café" as "Cafй".
_CANDIDATES = (*_UTF_8, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# With neither this nor a word in another script to go by, chardet reads "Pay €5" as Hebrew.
_MIN_CONFIDENCE = 0.1
# Three bytes in a row that are neither ASCII nor, in cp1252, a no-break space, a euro sign or common punctuation.
_OTHER_SCRIPT = re.compile(rb"(?!(.)\1\1)[^\0-\x80\x85\x91-\x97\xa0\xab\xbb]{3}")
_REMEDY = "save it as UTF-8, or state its encoding, as `encoding: cp1251` (for a job file, --encoding cp1251)"


def locate(base: Path, name: str | Path) -> Path:
    """The file that a job names, perhaps with Windows's backslashes."""
    as_written = base / Path(name).expanduser()
    if "\\" not in str(name) or os.path.lexists(as_written):
        return as_written
    return base / Path(str(name).replace("\\", "/")).expanduser()


def read_text(file: Path, encoding: str | None = None) -> str:
    if file.is_file() and file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is larger than {MAX_BYTES >> 20} MB; JSON Lines and CSV files may be any size")
    return "".join(read_lines(file, encoding, MAX_BYTES))


def read_lines(file: Path, encoding: str | None = None, limit: int = MAX_LINE_CHARS) -> Iterator[str]:
    """The file's lines, each ending in LF."""
    with (
        _reading(file, encoding),
        file.open(encoding=encoding or _encoding_of(file, _sample(file)), errors="surrogateescape") as text,
    ):
        for number, line in enumerate(iter(partial(text.readline, limit + 1), ""), 1):
            if len(line) > limit:
                raise InputError(f"{file}:{number}: the line is longer than {limit:,} characters")
            if not line.isascii() and LONE_SURROGATE.search(line):
                raise InputError(f"{file}:{number}: not readable as text in {text.encoding}; {_REMEDY}")
            yield line.removeprefix("\ufeff") if number == 1 else line


def decode_as_stated(name: str, content: bytes, encoding: str) -> str:
    """An encoding that a person has stated is refused if it cannot be right."""
    with _reading(name, encoding):
        return tidy(content.decode(encoding))


def decode(name: str, content: bytes, encoding: str | None = None) -> str:
    """What was fetched or attached. Servers and mailers declare wrong encodings, so one counts only if it fits."""
    for declared in filter(None, (encoding, "utf-8")):
        with suppress(LookupError, UnicodeError):
            text = content.decode(declared)
            break
    else:
        import chardet

        found = chardet.detect(content, max_bytes=2**21, compat_names=False)
        is_likely = found["confidence"] > _MIN_CONFIDENCE or _OTHER_SCRIPT.search(content)
        guess = (found["encoding"] or "utf-8") if is_likely else "cp1252"
        _mention(name, guess, text := content.decode(guess, "replace"))
    return tidy(text)


@contextmanager
def _reading(file: Path | str, encoding: str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except LookupError:
        raise InputError(f"{file}: unknown encoding {encoding!r}; write one such as cp1251 or iso-8859-2") from None
    except UnicodeError:
        raise InputError(f"{file}: not readable as text; {_REMEDY}") from None


def _sample(file: Path) -> bytes:
    """The file's start and its first line that is not ASCII. A later line that disagrees is damage, and refused."""
    start = b""
    with file.open("rb") as stream:
        for line in iter(partial(stream.readline, MAX_LINE_CHARS), b""):
            if not line.isascii():
                # To a multiple of four bytes, since in UTF-16 and UTF-32 a line ends after its LF.
                return start + line + stream.read(-len(start + line) % 4)
            if len(start) < 200:
                start += line
    return start


@lru_cache(maxsize=8)
def _encoding_of(file: Path, sample: bytes) -> str:
    """Cached, so that a source which all rows share is mentioned once."""
    import chardet

    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_CANDIDATES, compat_names=False)
    # It names none for text with many control characters, such as a log in colour.
    encoding = found["encoding"] or "utf-8"
    if encoding not in _UTF_8:
        _mention(file, encoding, sample.decode(encoding, "ignore"))
    return encoding


def _mention(file: Path | str, encoding: str, text: str) -> None:
    """With the text from just before the first letter that could have been misread."""
    first = next((at for at, char in enumerate(text) if not char.isascii()), 0)
    excerpt = one_line(text[max(first - 20, 0) :], 60)
    log.warning("%s was read as %s: %r. If that is wrong, %s.", file, encoding, excerpt, _REMEDY)
