"""The form that a reply must take: in words, and as a schema that a provider enforces."""

import re
from typing import Any

from redraft.answers import give_up
from redraft.answers.fences import EXAMPLE_FILE, EXAMPLE_PATH, EXAMPLE_REPLACEMENT
from redraft.checks import registry
from redraft.models.output_schema import enforceable
from redraft.schemas.job import Job
from redraft.schemas.step import GIVE_UP
from redraft.workspace.files import Workspace

# Below this, writing a file out again costs little and goes wrong less often than quoting it.
_LONG_FILE_BYTES = 2_000

_TEXT_FORMAT = "Reply with the text alone: no introduction, no comment, no quotation marks around it."
_JSON_FORMAT = "Reply with the JSON value alone."
_FILE_FORMAT = "Reply with the complete text of {path} in one fenced block."
_MOVES = "To remove or move one, write a line `DELETE path` or `RENAME old -> new`."
_SEARCH_BLOCK = f"""\
<<<<<<< SEARCH
lines exactly as they stand above
=======
{EXAMPLE_REPLACEMENT}
>>>>>>> REPLACE"""
_WHOLE_FILES_FORMAT = f"""\
Reply with the corrected file and no explanation: its path on a line, then a fenced block with all of it.

{{path}}
```
{EXAMPLE_FILE}
```

Do the same for any other file that you change or create. {_MOVES}"""
_SEARCH_OFFER = f"""\
For a small change to a long file, the block may instead hold one or more of these, each matching just once:

{_SEARCH_BLOCK}"""
_SEARCH_FORMAT = f"""\
Reply with your edits and no explanation: a file's path on a line, then a fenced block with one or more of these, \
each matching just once. Quote only a few lines.

{{path}}
```
{_SEARCH_BLOCK}
```

Do the same for any other file that you change. For a new file, the block holds its whole text. {_MOVES}"""


def reply_format(job: Job, workspace: Workspace | None, in_part: str | None) -> str:
    """`in_part` is a file that is likely to change, and that the model has not seen all of."""
    if in_part and job.answer == "edits":
        return _SEARCH_FORMAT.format(path=in_part)
    if workspace and job.answer == "edits":
        # Small models copy the example's path, so it is one that the task names.
        named = [word for word in re.findall(r"[\w./-]*\w", job.task) if word in workspace.manifest]
        whole_files = _WHOLE_FILES_FORMAT.format(path=named[0] if named else EXAMPLE_PATH)
        has_long_file = any(entry.size > _LONG_FILE_BYTES for entry in workspace.manifest.values())
        return f"{whole_files}\n\n{_SEARCH_OFFER}" if has_long_file else whole_files
    if job.answer == "json":
        return _JSON_FORMAT
    return _FILE_FORMAT.format(path=job.answer_file) if job.answer_file else _TEXT_FORMAT


def output_schema(job: Job) -> dict[str, Any] | None:
    """A provider writes no field that the schema leaves out, so it is sent only if it covers every check."""
    checks = [registry.built_in_options(check) for check in job.check if not check.advisory]
    shaping = [check for check in checks if check.answer_schema() is not None]
    read = {name for check in checks for name in check.reads()}
    if len(shaping) != 1 or (read and not read <= shaping[0].declares()):
        return None
    schema = enforceable(shaping[0].answer_schema())
    return enforceable(give_up.with_field(schema)) or schema if schema and may_give_up(job) else schema


def may_give_up(job: Job) -> bool:
    """Not where the answer has a field of that name."""
    return bool(job.sources and not job.workspace) and GIVE_UP not in f"{job.task}{registry.describe(job.check)}"
