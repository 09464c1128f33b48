"""Writing a batch's results to a file."""

import os
from collections.abc import Iterable
from pathlib import Path

from redraft.schemas.errors import InputError
from redraft.schemas.result import Result
from redraft.workspace.apply import replacing


def require_writable(out: Path, job_file: Path | None) -> None:
    """Checked before the work, so that a slip in --out is not found after it has been paid for."""
    if job_file and out.resolve() == job_file.resolve():
        raise InputError(f"--out would overwrite the job file {job_file}")
    if out.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"--out writes JSON Lines; name a .jsonl file, not {out.name}")
    if out.exists() and not out.is_file():
        raise InputError(f"--out needs a file, and {out} is not one; --json writes to standard output")
    folder = out.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {out}: {folder} is not a folder that can be written")


def write_results(results: Iterable[Result], out: Path) -> None:
    with replacing(out.resolve()) as draft, draft.open("w", encoding="utf-8") as stream:
        stream.writelines(result.to_json() + "\n" for result in results)
