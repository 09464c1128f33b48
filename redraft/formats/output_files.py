"""What results and reports may not be written over."""

import re
import zipfile
from collections.abc import Collection
from pathlib import Path

from redraft.formats.workbook import AUTHOR
from redraft.schemas.errors import InputError
from redraft.workspace.snapshot import RESULTS_START

_TABLE_HEADER = re.compile(rb'[^\n]*cost_usd"?[,;\t]"?(?:redraft_)*job_id"?\r?\n')
_REPORT_PAGE = re.compile(r"<!doctype html>.{,1000}· Redraft</title>".encode(), re.DOTALL)
_START_BYTES = 2**18


def require_not_input(file: Path, inputs: Collection[Path], option: str) -> None:
    """`inputs` are resolved paths: of files, and of workspaces."""
    target = file.resolve()
    if target in inputs:
        raise InputError(f"{option} would overwrite {file}, which jobs are read from; name another file")
    if any(folder in inputs for folder in target.parents) and not _is_replaceable(target):
        raise InputError(f"{option} would overwrite {file}, which is part of a job's workspace; name another file")


def _is_replaceable(file: Path) -> bool:
    """Whether it holds nothing, or only what Redraft can write again."""
    try:
        with file.open("rb") as stream:
            start = stream.read(_START_BYTES)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    if start.startswith(b"PK"):
        return is_our_workbook(file)
    return not start or any(kind.match(start) for kind in (RESULTS_START, _TABLE_HEADER, _REPORT_PAGE))


def is_our_workbook(file: Path) -> bool:
    """Not one that a person has worked on since."""
    try:
        with zipfile.ZipFile(file) as archive, archive.open("docProps/core.xml") as properties:
            return f"<cp:lastModifiedBy>{AUTHOR}<".encode() in properties.read(_START_BYTES)
    except (OSError, KeyError, zipfile.BadZipFile):
        return False
