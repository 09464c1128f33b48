"""Preparing the part of a job that a template's rows usually share: its checks, models, workspace and tools."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from redraft.agents.tools import RUN_PYTHON
from redraft.batches.agency import AGENCY, parts_of, require_sound_agency
from redraft.batches.consistency import PATH_RULES, fit_to, require_consistency
from redraft.checks import imports, registry
from redraft.checks.options import Options
from redraft.models import prices, providers
from redraft.schemas import exact_json
from redraft.schemas.check_spec import CheckSpec, has_pytest
from redraft.schemas.errors import InputError
from redraft.schemas.job import Job, split_ladder
from redraft.schemas.text import digest
from redraft.settings import Settings
from redraft.store import workspaces
from redraft.store.database import Database
from redraft.workspace.files import Workspace
from redraft.workspace.snapshot import content_of, snapshot

_FRAME_FIELDS = (
    "check",
    "model",
    "max_usd",
    "imports",
    "workspace",
    "answer",
    "answer_file",
    "if_passing",
    *PATH_RULES,
    *AGENCY,
)


@dataclass(frozen=True)
class Frame:
    # Fields with their defaults filled in and their paths resolved.
    fields: dict[str, Any]
    workspace_id: str | None
    workspace: Workspace | None
    models: list[str]
    # The digests of users' checks, by name.
    check_code: dict[str, str]
    check_digest: str
    # Of its plan and its agents; empty without either.
    parts_digest: str
    reads_row: bool
    parts_read_row: bool
    runs_code: bool


class Framer:
    def __init__(self, settings: Settings, db: Database, base: Path, inputs: Collection[Path], out: Path | None):
        self._settings, self._db, self._base, self._inputs = settings, db, base, inputs
        self._own_files = {settings.home, *settings.database_files, *([out.resolve()] if out else [])}
        self._workspaces: dict[Path, tuple[str, Workspace]] = {}
        self._last: tuple[object, Frame] | None = None

    def frame_of(self, job: Job) -> Frame:
        # A plan's arguments as text, in which 1 is neither True nor 1.0.
        shape = (
            [getattr(job, name) for name in _FRAME_FIELDS],
            [*job.sources],
            [*job.row],
            job.draft is None,
            repr(job.plan),
        )
        if not self._last or self._last[0] != shape:
            self._last = shape, self._build_frame(job)
        return self._last[1]

    def _build_frame(self, job: Job) -> Frame:
        for file in job.imports:
            imports.load(self.resolve(file))
        require_sound_agency(job, on_fleet=bool(self._settings.broker_url))
        check_code = {spec.type: code for spec in job.check if (code := self._users_code(spec))}
        options = list(map(registry.built_in_options, job.check))
        job, workspace_id, workspace = self._complete(job, options)
        parts = self._prepare_parts(job)
        check_code |= {name: code for part in parts for name, code in part.check_code.items()}
        return Frame(
            fields={name: getattr(job, name) for name in _FRAME_FIELDS},
            workspace_id=workspace_id,
            workspace=workspace,
            models=self._models_to_start(job, options, parts),
            check_code=check_code,
            check_digest=digest_of(job, "check", "if_passing", *PATH_RULES, also=[workspace_id, check_code]),
            parts_digest=_digest_of_parts(job, parts) if job.plan or job.agents else "",
            reads_row=any(spec.type == "rule" for spec in job.check),
            parts_read_row=any(part.reads_row or part.parts_read_row for part in parts),
            runs_code=_runs_code(job) or any(part.runs_code for part in parts),
        )

    def _complete(self, job: Job, options: list[Options]) -> tuple[Job, str | None, Workspace | None]:
        """A copy with its defaults filled in and its checks prepared; and its workspace, which is then stored."""
        job = self._with_defaults(job, needs_json=any(option.needs_json for option in options))
        workspace_id, workspace = None, None
        if job.workspace:
            workspace_id, workspace = self._store(job.workspace)
            job = fit_to(job, job.workspace, workspace)
        require_consistency(job)
        job.check = [self._prepare_check(*pair, job, workspace) for pair in zip(job.check, options, strict=True)]
        return job, workspace_id, workspace

    def _models_to_start(self, job: Job, options: list[Options], parts: list[Frame]) -> list[str]:
        """Those that need a key at submission. Refuses a name that is unsound, or has no price under a cap."""
        judges = [model for option in options for model in option.models()]
        for model in (*job.model, *judges):
            providers.parse(model)
        if job.max_usd is not None:
            prices.require_known([*job.model, *judges], self._settings.prices)
        others = [*judges, *(model for part in parts for model in part.models)]
        # A plan that goes well calls no model, so it needs no key to start.
        return [model for model in others if model not in job.model] if job.plan else [*others, *job.model]

    def _prepare_parts(self, job: Job) -> list[Frame]:
        """Prepare its plan's checks and its agents as the jobs that they are, and put them back into it."""
        frames = {name: self._build_frame(part) for name, part in parts_of(job).items()}

        def prepared(name: str, *fields: str) -> dict[str, Any]:
            return {field: frames[name].fields[field] for field in fields if name in frames}

        job.plan = [step.model_copy(update=prepared(step.name, "check")) for step in job.plan]
        job.agents = {
            name: agent.model_copy(update=prepared(name, "check", "answer", "agents"))
            for name, agent in job.agents.items()
        }
        return list(frames.values())

    def _with_defaults(self, job: Job, *, needs_json: bool) -> Job:
        folder = job.workspace or (Path() if has_pytest(job.check) else None)
        answer = "edits" if folder and not job.answer_file else "json" if needs_json else "text"
        return job.model_copy(
            update={
                "model": job.model or split_ladder([self._settings.model]),
                "answer": job.answer or answer,
                "workspace": folder and self.resolve(folder),
                "imports": list(map(self.resolve, job.imports)),
            }
        )

    def resolve(self, path: Path) -> Path:
        try:
            return (self._base / path.expanduser()).resolve()
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{str(path)!r} is not a usable path: {error}") from None

    def _users_code(self, spec: CheckSpec) -> str | None:
        """Validate a user's check, and return its code's digest."""
        known = registry.names()
        # A fleet's workers may have checks that this process lacks. A slip of the pen is still caught.
        if self._settings.broker_url and spec.type not in known and not get_close_matches(spec.type, known, cutoff=0.8):
            return None
        check = registry.find(spec.type)
        if check.takes_trial:
            return None
        check.options(spec)
        return check.code_digest

    def _prepare_check(self, spec: CheckSpec, options: Options, job: Job, workspace: Workspace | None) -> CheckSpec:
        if options.needs_json and job.answer != "json":
            raise InputError(f"the {spec.type} check needs a JSON answer, and this job's is {job.answer}")
        prepared = options.prepared(job, workspace, self._base)
        if prepared is options:
            return spec
        return spec.model_copy(update=prepared.model_dump(by_alias=True, exclude_unset=True))

    def _store(self, folder: Path) -> tuple[str, Workspace]:
        if folder not in self._workspaces:
            manifest = snapshot(folder, {*self._own_files, *self._inputs})
            workspace_id = workspaces.put(self._db, manifest, lambda path: content_of(folder / path))
            self._workspaces[folder] = workspace_id, workspaces.load(self._db, workspace_id)
        return self._workspaces[folder]


def _runs_code(job: Job) -> bool:
    return RUN_PYTHON in job.tool_names or any(spec.type in ("pytest", "command") for spec in job.check)


def digest_of(job: Job, *fields: str, also: Iterable[Any] = ()) -> str:
    # Without defaults, so that a field added in a later release changes no stored job's digest.
    values = job.model_dump(include=set(fields), exclude_defaults=True)
    return digest(exact_json.dumps([values, *also], sort_keys=True))


def _digest_of_parts(job: Job, parts: list[Frame]) -> str:
    """Like a job's own, its agents' models and limits may change without reopening it."""
    instructions = {name: agent.instructions for name, agent in job.agents.items()}
    return digest_of(job, "plan", also=[instructions, *([part.check_digest, part.parts_digest] for part in parts)])
