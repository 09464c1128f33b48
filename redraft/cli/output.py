"""Where the command line wants a batch's results."""

from pathlib import Path
from typing import NamedTuple


class Output(NamedTuple):
    file: Path | None
    as_json: bool
    explode: str | None = None
