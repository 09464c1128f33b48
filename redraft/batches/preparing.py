"""From a job as written to a job as stored: defaults filled in, paths resolved, everything checked up front."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from redraft.answers.reading import as_answer, find_json
from redraft.answers.unusable import Unusable
from redraft.batches.decoding import read_text
from redraft.checks import imports, registry
from redraft.models import prices, providers
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.history import Answer, Attempt, History
from redraft.schemas.job import CheckSpec, Job, Source, split_ladder
from redraft.schemas.text import digest
from redraft.settings import Settings
from redraft.store import workspaces
from redraft.store.database import Database
from redraft.store.intake import Prepared
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard
from redraft.workspace.patterns import matches_any, patterns_in, tidy
from redraft.workspace.snapshot import content_of, snapshot

_PATH_RULES = ("editable", "forbidden", "hidden", "unprotect")


class Preparer:
    """Prepares jobs that are submitted together, reading each folder once."""

    def __init__(self, settings: Settings, db: Database, base: Path):
        """Paths are relative to `base`."""
        self._settings, self._db, self._base = settings, db, base
        # What stays out of every workspace. The caller adds the job file, its rows and its output.
        self.own_files = {settings.home, *db.files}
        self._workspaces: dict[Path, tuple[str, Workspace]] = {}

    def prepare(self, job: Job) -> Prepared:
        for file in job.imports:
            imports.load(self._resolve(file))
        check_code = list(map(self._validate_check, job.check))
        job = self._with_defaults(job)
        for model in job.model:
            providers.parse(model)

        workspace_id, workspace = self._store(job.workspace) if job.workspace else (None, None)
        job = _fit_to(job, workspace) if workspace else job
        _require_consistency(job)
        job = job.model_copy(update={"check": [self._prepare_check(spec, job, workspace) for spec in job.check]})
        models = [*job.model, *(model for spec in job.check for model in registry.built_in_options(spec).models())]
        if job.max_usd is not None:
            prices.require_known(models, self._settings.prices)
        start = _starting_point(job, workspace)
        # With the file still to be written, there is no answer that could already pass.
        if start and job.answer_file and not start.files:
            job = job.model_copy(update={"if_passing": "attempt"})
        return Prepared(
            job=job,
            history=History(baseline=start and Attempt(number=0, answer=start)),
            workspace_id=workspace_id,
            models=models,
            task_digest=_digest(job, "task", "sources", "draft", "answer", "answer_file"),
            check_digest=_digest(job, *_judged_by(job, check_code), also=[workspace_id, *check_code]),
        )

    def _with_defaults(self, job: Job) -> Job:
        runs_tests = any(check.type == "pytest" for check in job.check)
        needs_json = any(registry.built_in_options(check).needs_json for check in job.check)
        folder = job.workspace or (Path() if runs_tests else None)
        return job.model_copy(
            update={
                "model": job.model or split_ladder([self._settings.model]),
                "answer": job.answer
                or ("edits" if folder and not job.answer_file else "json" if needs_json else "text"),
                "workspace": folder and self._resolve(folder),
                "imports": list(map(self._resolve, job.imports)),
                "sources": {name: self._read(source) for name, source in job.sources.items()},
            }
        )

    def _resolve(self, path: Path) -> Path:
        try:
            return (self._base / path.expanduser()).resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{str(path)!r} is not a usable path: {error}") from None

    def _read(self, source: Source) -> Source:
        return Source(text=read_text(self._resolve(source.file))) if source.file else source

    def _validate_check(self, spec: CheckSpec) -> str | None:
        """Returns the digest of a user's check's code."""
        # A fleet's workers may have checks that this process lacks. A slip of the pen is still caught.
        if self._settings.broker_url and not get_close_matches(spec.type, registry.names(), cutoff=0.8):
            return None
        check = registry.find(spec.type)
        check.options(spec)
        return None if check.takes_trial else check.code_digest

    def _prepare_check(self, spec: CheckSpec, job: Job, workspace: Workspace | None) -> CheckSpec:
        options = registry.built_in_options(spec)
        if options.needs_json and job.answer != "json":
            raise InputError(f"the {spec.type} check needs a JSON answer, and this job's is {job.answer}")
        prepared = options.prepared(job, workspace, self._base)
        if prepared is options:
            return spec
        return spec.model_copy(update=prepared.model_dump(by_alias=True, exclude_unset=True))

    def _store(self, folder: Path) -> tuple[str, Workspace]:
        if folder not in self._workspaces:
            manifest = snapshot(folder, self.own_files)
            workspace_id = workspaces.put(self._db, manifest, lambda path: content_of(folder / path))
            self._workspaces[folder] = workspace_id, workspaces.load(self._db, workspace_id)
        return self._workspaces[folder]


def _fit_to(job: Job, workspace: Workspace) -> Job:
    """Turn the job's phrases and typed paths into patterns, and refuse those that cannot mean what they say."""
    paths = workspace.manifest
    rules = {name: list(map(tidy, getattr(job, name))) for name in _PATH_RULES}
    rules["forbidden"] = [pattern for entry in job.forbidden for pattern in patterns_in(entry, paths)]
    for pattern in rules["hidden"]:
        if not pattern.startswith("!") and not matches_any(pattern, paths):
            raise InputError(f"hidden: {pattern!r} matches no file in {job.workspace}, so it would hide nothing")
    job = job.model_copy(update=rules)
    guard = Guard(job, workspace)
    if not job.answer_file:
        return job
    path = guard.resolve(job.answer_file)
    if not path or guard.hides(path) or workspace.text(path) is None or matches_any(f"/{path}/", paths):
        raise InputError(f"answer_file: {job.answer_file!r} must be a text file inside the workspace, and not hidden")
    if objection := guard.objection(path):
        raise InputError(f"answer_file: {path} may not change, since {objection}; see `unprotect`")
    return job.model_copy(update={"answer_file": path})


def _require_consistency(job: Job) -> None:
    if not job.workspace:
        needy = [name for name in ("answer_file", *_PATH_RULES) if getattr(job, name)]
        if needy or job.answer == "edits":
            hint = "; to forbid words, use a text check's `banned`" if job.forbidden else ""
            raise InputError(f"{needy[0] if needy else 'answer: edits'} needs a workspace{hint}")
    if job.answer == "edits" and job.answer_file:
        raise InputError("with answer_file the answer is that file's text, so leave `answer: edits` out")
    if job.answer == "edits" and any(check.type == "text" for check in job.check):
        raise InputError(
            "with a workspace the answer is a patch, not text to check; give `answer: text` or answer_file"
        )
    if job.answer == "edits" and job.draft is not None:
        raise InputError("a draft in a workspace needs answer_file, to say which file it is")
    if job.answer != "edits" and not job.answer_file and any(check.type == "pytest" for check in job.check):
        raise InputError(f"the tests would never see a {job.answer} answer; name the file it goes to in answer_file")


def _starting_point(job: Job, workspace: Workspace | None) -> Answer | None:
    """What the baseline checks, if the job starts from anything."""
    text = job.draft
    if text is None and workspace and job.answer_file in workspace.manifest:
        text = workspace.text(job.answer_file or "")
    if text is None:
        return Answer(text="") if job.answer == "edits" or (job.answer_file and job.answer == "text") else None
    try:
        if workspace and job.answer_file:
            workspace.encode(job.answer_file, text)
        return as_answer(find_json(text) if job.answer == "json" else text, job, workspace)
    except (Unusable, UnicodeEncodeError) as error:
        raise InputError(f"the draft cannot be the {job.answer} answer: {error}") from None


def _judged_by(job: Job, check_code: list[str | None]) -> list[str]:
    """The fields that a verdict depends on. A note added to a row should not reopen its job."""
    reads_row = any(check_code) or any(check.type == "rule" for check in job.check)
    return ["check", "if_passing", *_PATH_RULES, *(["row"] if reads_row else [])]


def _digest(job: Job, *fields: str, also: Iterable[Any] = ()) -> str:
    # Without defaults, so that a field added in a later release changes no stored job's digest.
    values = job.model_dump(include=set(fields), exclude_defaults=True)
    return digest(exact_json.dumps([values, *also], sort_keys=True))
