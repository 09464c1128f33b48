"""Text files, with any line endings."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from redraft.schemas.errors import InputError
from redraft.schemas.text import one_line

log = logging.getLogger("redraft")

# For a file that is read whole, and for one line of a file that is not.
MAX_BYTES = 100 * 2**20
MAX_LINE_CHARS = 10_000_000

_UTF_8 = ("ascii", "utf-8", "utf-8-sig")
# One code page only: offered cp1250 or cp1251 too, the detector reads "£12.50" as "Ł12.50" and "Café" as "Cafй".
_CANDIDATES = (*_UTF_8, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_UNDECODED = re.compile("[\ud800-\udfff]")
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
    try:
        with file.open(encoding=encoding or _encoding_of(file, _sample(file)), errors="surrogateescape") as text:
            for number, line in enumerate(iter(partial(text.readline, limit + 1), ""), 1):
                if len(line) > limit:
                    raise InputError(f"{file}:{number}: the line is longer than {limit:,} characters")
                if not line.isascii() and _UNDECODED.search(line):
                    raise InputError(f"{file}:{number}: not readable as text in {text.encoding}; {_REMEDY}")
                yield line.removeprefix("\ufeff") if number == 1 else line
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except LookupError:
        raise InputError(f"{file}: unknown encoding {encoding!r}; write one such as cp1251 or iso-8859-2") from None
    except UnicodeError:
        raise InputError(f"{file}: not readable as text; {_REMEDY}") from None


def decode(content: bytes, encoding: str | None = None) -> str:
    """What was fetched or attached: in its stated encoding if that fits it, or else as chardet reads it."""
    for name in filter(None, (encoding, "utf-8")):
        with suppress(LookupError, UnicodeError):
            text = content.decode(name)
            break
    else:
        import chardet

        text = content.decode(chardet.detect(content, max_bytes=2**21)["encoding"] or "utf-8", "replace")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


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
        excerpt = _excerpt(sample.decode(encoding, "ignore"))
        log.warning("%s was read as %s: %r. If that is wrong, %s.", file, encoding, excerpt, _REMEDY)
    return encoding


def _excerpt(text: str) -> str:
    """From just before the first letter that could have been misread."""
    first = next((at for at, char in enumerate(text) if not char.isascii()), 0)
    return one_line(text[max(first - 20, 0) :], 60)
