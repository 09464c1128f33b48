"""From a job as written to a job as stored: defaults filled in, paths resolved, everything checked up front."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from redraft.agents.tools import RUN_PYTHON
from redraft.answers.errors import Unusable
from redraft.answers.json_reply import find_json
from redraft.answers.reader import as_answer
from redraft.checks import registry
from redraft.checks.custom import imports
from redraft.checks.options import Options
from redraft.checks.pydantic import pydantic_models
from redraft.formats.text import locate
from redraft.jobs import source_files, workspace_cache
from redraft.jobs.prefixes import PrefixFinder
from redraft.jobs.source_files import ReadOptions
from redraft.jobs.validation import AGENT_FIELDS, PATH_RULES, fit_to, parts_of, require_consistency, require_valid_tools
from redraft.models import prices, providers
from redraft.schemas import exact_json
from redraft.schemas.check_spec import CheckSpec, has_pytest
from redraft.schemas.errors import InputError
from redraft.schemas.history import Answer, Attempt, History, Inputs, SharedPrefix
from redraft.schemas.job import Job, with_checks
from redraft.schemas.mcp_server import McpTools
from redraft.schemas.model_spec import NamedModel, split_ladder
from redraft.schemas.source import Source
from redraft.schemas.text import digest
from redraft.settings import Settings
from redraft.store.database import Database
from redraft.store.intake import BuiltJob
from redraft.store.packer import SourceFile
from redraft.tasks.kinds import kind_of
from redraft.workspace.files import Workspace

T = TypeVar("T")

_SETUP_FIELDS = (
    "model",
    "batch_api",
    "max_usd",
    "imports",
    "workspace",
    "include",
    "setup",
    "answer",
    "answer_file",
    "if_passing",
    *PATH_RULES,
    *AGENT_FIELDS,
)
_setup_fields_of = attrgetter(*_SETUP_FIELDS)


@dataclass(frozen=True)
class _Setup:
    """What a template's rows usually share: their models, workspace, tools and types of check."""

    # A job that has them, with its defaults filled in and its paths resolved; and those of its fields.
    job: Job
    fields: dict[str, Any]
    workspace_id: str | None
    workspace: Workspace | None
    users_checks: set[str]
    # Its plan's checks and its agents, and their digest, which is empty without either.
    parts: list["_Checks"]
    parts_digest: str
    reads_row: bool
    parts_read_row: bool
    runs_code: bool
    # Even if all goes well. If not, it needs no key to start.
    calls_model: bool
    # Those of its fields that bear on a verdict, as they go into the checks' digest.
    rules: dict[str, Any]


class _Checks(NamedTuple):
    """A set-up's checks with their options, which may differ from row to row."""

    setup: _Setup
    prepared: list[CheckSpec]
    # Once for all the rows that have them, since a schema may be large.
    stored: list[dict[str, Any]]
    models: list[NamedModel]
    # The digests of users' checks, by name.
    code: dict[str, str]
    digest: str


class _CachedValue(Generic[T]):
    """A value that is made again only when what it depends on has changed."""

    def __init__(self) -> None:
        self._known: tuple[object, T] | None = None

    def get(self, depends_on: object, make: Callable[[], T]) -> T:
        if not self._known or self._known[0] != depends_on:
            self._known = depends_on, make()
        return self._known[1]


class JobBuilder:
    """Builds jobs that are submitted together, reading each folder and file once."""

    def __init__(
        self,
        settings: Settings,
        db: Database,
        base: Path,
        job_files: Collection[Path] = (),
        out: Path | None = None,
        prefixes: PrefixFinder | None = None,
        *,
        are_held: bool = False,
    ):
        """Paths are relative to `base`. `job_files`, which may still grow, and `out` stay out of workspaces.

        With `are_held`, the jobs all stay in memory, and so may every file that they name.
        """
        self._prefixes, self._take_once = prefixes or PrefixFinder(), source_files.taking_once(keeps_all=are_held)
        self._settings, self._base = settings, base
        self._by_name = partial(registry.by_name, on_fleet=bool(settings.broker_url))
        # The sources, schemas, imports and workspaces that jobs have named.
        self.inputs: set[Path] = set()
        own_files = {settings.home, *settings.database_files, *([out.resolve()] if out else [])}
        self._workspaces = workspace_cache.WorkspaceCache(db, own_files, job_files)
        self._setup, self._checks = _CachedValue[_Setup](), _CachedValue[_Checks]()
        self._history = _CachedValue[dict[str, Any]]()

    def build(self, job: Job) -> BuiltJob:
        checks = self._checks_of(with_checks(job, self._by_name))
        setup = checks.setup
        sources, files = {}, []
        for name, source in job.sources.items():
            sources[name], file = self._take(source, job.encoding)
            files += [file] if file else []
        job = job.model_copy(update=setup.fields | {"check": checks.prepared, "sources": sources})
        start = _starting_point(job, setup.workspace)
        if start and _has_nothing_to_pass(job, start):
            job.if_passing = "attempt"
        # A note added to a row should not reopen a job whose checks never read it.
        own = _digest_of(_values_of(job, "row"), checks.digest) if setup.reads_row else checks.digest
        parts = _digest_of(_values_of(job, "row"), setup.parts_digest) if setup.parts_read_row else setup.parts_digest
        given = (start, checks.code if job.imports else {}, parts, self._prefixes.shared_with(job))
        # They are written out already, and this is our own copy of the job.
        job.check = []
        return BuiltJob(
            spec=job.as_stored() | {"check": checks.stored},
            history=self._history.get(given, lambda: _first_history(*given)),
            workspace_id=setup.workspace_id,
            models=checks.models,
            runs_code=setup.runs_code,
            task_digest=task_digest(job),
            check_digest=own + parts,
            files=tuple(files),
        )

    def _take(self, source: Source, encoding: str | None) -> tuple[Source, SourceFile | None]:
        if not source.file and source.content is None:
            return source, None
        name = source.name or (re.split(r"[/\\]", str(source.file))[-1] if source.file else "the file")
        options = ReadOptions(name, source.encoding or encoding, source.pages, source.raw)
        return self._take_once(self._resolve(source.file) if source.file else source.content or b"", options)

    def _checks_of(self, job: Job) -> _Checks:
        # Compared as text, in which 1 is neither True nor 1.0, and which no caller can change in place.
        written = repr([(vars(spec), spec.options) for spec in job.check])
        # A check's options say which of a workspace's files are protected.
        checks = written if job.answer_file else [spec.type for spec in job.check]
        shape = repr((_setup_fields_of(job), checks, [*job.sources], [*job.row], job.draft is None))
        setup = self._setup.get(shape, lambda: self._set_up(job))
        return self._checks.get((shape, written), lambda: self._prepare(setup, job.check))

    def _set_up(self, job: Job) -> _Setup:
        for file in job.imports:
            imports.load(self._resolve(file))
        require_valid_tools(job, on_fleet=bool(self._settings.broker_url))
        users_checks = {spec.type for spec in job.check if self._users_code(spec)}
        job = self._with_defaults(job, needs_json=any(registry.built_in_options(spec).needs_json for spec in job.check))
        workspace_id, workspace = None, None
        if job.workspace:
            workspace_id, workspace = self._workspaces.store(job, job.workspace)
            job = fit_to(job, job.workspace, workspace)
        require_consistency(job)
        if job.batch_api and not any(providers.parse(model).has_batch_api for model in job.model):
            raise InputError(f"batch_api: {job.model[0]} has none; `anthropic:` and `openai:` models do")
        parts = self._set_up_parts(job)
        self._require_valid(job.model, job)
        return _Setup(
            job=job,
            fields={name: getattr(job, name) for name in _SETUP_FIELDS},
            workspace_id=workspace_id,
            workspace=workspace,
            users_checks=users_checks,
            parts=parts,
            parts_digest=_digest_of_parts(job, parts),
            reads_row=any(_reads_row(spec, job) for spec in job.check),
            parts_read_row=any(part.setup.reads_row or part.setup.parts_read_row for part in parts),
            runs_code=_runs_code(job) or any(part.setup.runs_code for part in parts),
            calls_model=bool(kind_of(job).expected_calls(job).fewest),
            rules=_values_of(job, "if_passing", "setup", *PATH_RULES),
        )

    def _prepare(self, setup: _Setup, specs: list[CheckSpec]) -> _Checks:
        job = setup.job.model_copy(update={"check": specs})
        users = (spec for spec in specs if spec.type in setup.users_checks)
        code = {spec.type: found for spec in users if (found := self._users_code(spec))}
        code |= {name: found for part in setup.parts for name, found in part.code.items()}
        options = list(map(registry.built_in_options, specs))
        job.check = [self._prepare_check(*pair, job, setup.workspace) for pair in zip(specs, options, strict=True)]
        judges = [model for option in options for model in option.models()]
        self._require_valid(judges, job)
        others = [*judges, *(model for part in setup.parts for model in part.models)]
        models = [*others, *job.model] if setup.calls_model else [model for model in others if model not in job.model]
        all_code = {name: own + registry.find(name).helpers_digest for name, own in code.items()}
        values = setup.rules | {"check": [spec.model_dump(exclude_defaults=True) for spec in job.check]}
        stored = [spec.model_dump() for spec in job.check]
        return _Checks(setup, job.check, stored, models, code, _digest_of(values, setup.workspace_id, all_code))

    def _require_valid(self, models: list[NamedModel], job: Job) -> None:
        """Refuse a name that is invalid, or that has no price under a cap."""
        for model in models:
            providers.parse(model)
        if job.max_usd is not None:
            prices.require_known(models, self._settings.prices)

    def _set_up_parts(self, job: Job) -> list[_Checks]:
        """Set up its plan's checks and its agents as the jobs that they are, and put them back into it."""
        parts = {name: self._prepare(self._set_up(part), part.check) for name, part in parts_of(job).items()}

        def prepared(name: str, *fields: str) -> dict[str, Any]:
            if not (part := parts.get(name)):
                return {}
            return {"check": part.prepared} | {field: part.setup.fields[field] for field in fields}

        job.plan = [step.model_copy(update=prepared(step.name)) for step in job.plan]
        job.agents = {
            name: agent.model_copy(update=prepared(name, "answer", "agents", "tools"))
            for name, agent in job.agents.items()
        }
        return list(parts.values())

    def _with_defaults(self, job: Job, *, needs_json: bool) -> Job:
        folder = job.workspace or (Path() if has_pytest(job.check) else None)
        answer = "edits" if folder and not job.answer_file else "json" if needs_json else "text"
        return job.model_copy(
            update={
                "model": job.model or split_ladder([self._settings.model]),
                "answer": job.answer or answer,
                "workspace": folder and self._resolve(folder),
                "tools": list(map(self._placed, job.tools)),
                "imports": list(map(self._resolve, job.imports)),
            }
        )

    def _placed(self, tool: str | McpTools) -> str | McpTools:
        """A server starts beside the job file; on a fleet, where its worker does."""
        if isinstance(tool, str) or not tool.mcp.command:
            return tool
        cwd = None if self._settings.broker_url else str(self._base / (tool.mcp.cwd or ""))
        return tool.model_copy(update={"mcp": tool.mcp.model_copy(update={"cwd": cwd})})

    def _resolve(self, path: Path) -> Path:
        try:
            self.inputs.add(resolved := locate(self._base, path).resolve())
            return resolved
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{str(path)!r} is not a usable path: {error}") from None

    def _users_code(self, spec: CheckSpec) -> str | None:
        """Validate a user's check, and return its code's digest."""
        known = registry.names()
        # A fleet's workers may have checks that this process lacks. A slip of the pen is still caught.
        if self._settings.broker_url and spec.type not in known and not get_close_matches(spec.type, known, cutoff=0.8):
            return None
        check = registry.find(spec.type)
        if check.takes_context:
            return None
        check.options(spec)
        return check.code_digest

    def _prepare_check(self, spec: CheckSpec, options: Options, job: Job, workspace: Workspace | None) -> CheckSpec:
        if options.needs_json and job.answer != "json":
            raise InputError(f"the {spec.type} check needs a JSON answer, and this job's is {job.answer}")
        prepared = options.prepared(job, workspace, self._base)
        if prepared is options:
            return spec
        for file in options.files():
            self._resolve(Path(file))
        return spec.model_copy(update=prepared.model_dump(by_alias=True, exclude_unset=True))


def _first_history(
    start: Answer | None, check_code: dict[str, str], parts: str, shared: SharedPrefix | None
) -> dict[str, Any]:
    inputs = Inputs(check_code=check_code, parts=parts, shared=shared)
    return History(inputs=inputs, baseline=start and Attempt(number=0, answer=start)).as_stored()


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


def _has_nothing_to_pass(job: Job, start: Answer) -> bool:
    """An answer_file that is still to be written, or an empty patch before checks that read only its text."""
    if job.answer_file:
        return not start.files
    return job.answer == "edits" and all(check.type == "text" or check.advisory for check in job.check)


def _reads_row(spec: CheckSpec, job: Job) -> bool:
    model = job.row and registry.has(spec.type) and registry.find(spec.type).model
    return pydantic_models.takes_context(model) if model else spec.type == "rule"


def _runs_code(job: Job) -> bool:
    return RUN_PYTHON in job.tool_names or any(spec.type in ("pytest", "command") for spec in job.check)


def task_digest(job: Job) -> str:
    values = _values_of(job, "task", "system", "sources", "draft", "answer", "answer_file")
    # A file's content is what counts. The first release stored HTML, XML and e-mail as plain text.
    if any(source.name for source in job.sources.values()):
        for source in values["sources"].values():
            source.pop("name", None)
            source.pop("markup", None)
    return _digest_of(values)


def _values_of(job: Job, *fields: str) -> dict[str, Any]:
    # Without defaults, so that a field added in a later release changes no stored job's digest.
    return job.model_dump(include=set(fields), exclude_defaults=True)


def _digest_of(*values: Any) -> str:
    return digest(exact_json.dumps(values, sort_keys=True))


def _digest_of_parts(job: Job, parts: list[_Checks]) -> str:
    """Like a job's own, its agents' models and limits may change without reopening it."""
    instructions = {name: agent.instructions for name, agent in job.agents.items()}
    values = [_values_of(job, "plan"), instructions, *([part.digest, part.setup.parts_digest] for part in parts)]
    return _digest_of(*values) if any(values) else ""
