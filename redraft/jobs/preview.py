"""What a job file would do and cost, found without storing a job or calling a model."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice

from redraft.agents import tools
from redraft.checks import registry
from redraft.formats.pages import Document
from redraft.jobs.files import JobFile
from redraft.models import charges, prices, providers
from redraft.models.base import Model
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Permanent
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.moves import Queue, Stage
from redraft.schemas.result import Usage
from redraft.schemas.step import BYTES_A_TOKEN, Prompt, Step
from redraft.settings import Settings
from redraft.store import workspaces
from redraft.store.database import Database
from redraft.store.intake import BuiltJob
from redraft.tasks.documents import Reader, stored_document
from redraft.tasks.kinds import kind_of
from redraft.tasks.prompts.excerpts import CHARS_PER_TOKEN
from redraft.tasks.service_calls import ServiceCalls
from redraft.tasks.work import Work
from redraft.workspace.guard import Guard

# The reply lengths at the two ends of the cost range. The long one allows for thinking.
SHORT_REPLY_TOKENS = 200
LONG_REPLY_TOKENS = 2_000

# The guess at a job that has never been run: its replies, and how often it needs one repair.
_USUAL_REPLY_TOKENS = 500
_REPAIRED = Decimal("0.3")

_SAMPLE = 100
# Fewer, since each may take OCR.
_DOCUMENTS = 20


@dataclass(frozen=True)
class Preview:
    jobs: int
    models: list[str]
    # Of the first job.
    prompt: Prompt
    protected: list[str]
    plan: list[str]
    agents: list[str]
    # None where a price is unknown.
    cost_usd_low: float | None
    cost_usd_high: float | None
    cost_usd_likely: float | None
    # How many jobs of the same file that goes by. With none, it is a guess.
    earlier_jobs: int
    # Of the jobs that were sampled: a first prompt's mean, and why some documents cannot be used.
    prompt_tokens: int
    unreadable: list[str]


class _UnconnectedModels:
    """A prompt needs only a model's limits, so no key is asked for."""

    def __getitem__(self, model: NamedModel) -> Model:
        return providers.unconnected(model)


def preview(settings: Settings, db: Database, file: JobFile, earlier_costs: list[Decimal]) -> Preview:
    stride = math.ceil(len(file.jobs) / (_DOCUMENTS if next(iter(file.jobs)).files else _SAMPLE))
    sample, unreadable = [], []
    for listed in islice(file.jobs, 0, None, stride):
        work = unclaimed_work(settings, db, listed)
        try:
            sample.append(with_documents(work, listed))
        except Permanent as cause:
            sample.append(work)
            unreadable.append(str(cause))
    first_prompts = [kind_of(work.job).answer_prompt(work, None) for work in sample]
    ranges = [_cost_range(work.job, prompt, settings) for work, prompt in zip(sample, first_prompts, strict=True)]
    low, likely, high = (_total(costs, len(file.jobs) / len(sample)) for costs in zip(*ranges, strict=True))
    if earlier_costs:
        likely = float(sum(earlier_costs)) / len(earlier_costs) * len(file.jobs)
    first = sample[0]
    return Preview(
        jobs=len(file.jobs),
        models=sorted(set(map(str, [*file.models, *first.job.model]))),
        prompt=first_prompts[0],
        protected=_protected(first),
        plan=[step.name for step in first.job.plan],
        agents=list(first.job.agents),
        cost_usd_low=low,
        cost_usd_high=high,
        cost_usd_likely=likely,
        earlier_jobs=len(earlier_costs),
        prompt_tokens=round(sum(prompt.size for prompt in first_prompts) / len(sample) / BYTES_A_TOKEN),
        unreadable=unreadable,
    )


def with_documents(work: Work, listed: BuiltJob) -> Work:
    """Its files read, and no address fetched. Raises Permanent."""
    contents = {file.digest: file.read for file in listed.files}
    names = [name for name, source in work.job.sources.items() if not (source.is_plain or source.url)]

    def load(name: str) -> Document:
        return stored_document(name, work.job.sources[name], lambda digest: contents[digest]())

    return replace(work, job=Reader(work.settings, work.history.inputs.readings, load).fill(work.job, names))


def unclaimed_work(settings: Settings, db: Database, listed: BuiltJob) -> Work:
    workspace_id = listed.workspace_id
    job, history, deadline = Job.model_validate(listed.spec), History.model_validate(listed.history), Deadline()
    # Only a fleet's workers may have the others.
    job.tools = [tool for tool in job.tools if not isinstance(tool, str) or tool in tools.names()]
    return Work(
        job=job,
        history=history,
        step=Step(number=1, stage=Stage.ACT),
        workspace=workspaces.load(db, workspace_id) if workspace_id else None,
        models=_UnconnectedModels(),
        services=ServiceCalls(db, 0, history.retries, deadline, is_paced=False),
        settings=settings,
        deadline=deadline,
        queue=Queue.MODEL,
        db=db,
        job_id="",
        token="",
    )


def _protected(work: Work) -> list[str]:
    if not work.workspace:
        return []
    guard = Guard(work.job, work.workspace)
    return [path for path in work.workspace.manifest if guard.objection(path)]


def _cost_range(job: Job, prompt: Prompt, settings: Settings) -> tuple[list[Decimal | None], ...]:
    """The calls' costs: with one short reply, as is usual, and with every attempt used on long ones."""
    size, calls = prompt.size, kind_of(job).expected_calls(job)
    short = Usage(input_tokens=size // 4, output_tokens=min(SHORT_REPLY_TOKENS, job.max_output_tokens))
    reply = min(LONG_REPLY_TOKENS, job.max_output_tokens)
    long = Usage(input_tokens=(size + calls.more_chars) // CHARS_PER_TOKEN + reply, output_tokens=reply)
    usual = Usage(input_tokens=size // 4, output_tokens=min(_USUAL_REPLY_TOKENS, job.max_output_tokens))

    def costs(
        models: list[NamedModel], usage: Usage, share: Decimal = Decimal(1), *, are_first: bool = True
    ) -> list[Decimal | None]:
        found = []
        for at, model in enumerate(models):
            provider, usd = providers.unconnected(model), prices.cost(str(model), usage, settings.prices)
            waits = provider.has_batch_api and (job.batch_api is True or (job.batch_api and are_first and not at))
            found.append(usd and usd * share * provider.surcharge * (charges.BATCH_FACTOR if waits else 1))
        return found

    checks = [options for options in map(registry.built_in_options, job.check) if options.has_judge]
    judges = [model for options in checks for model in options.models() or job.model[-1:]]
    fewest, most = [*calls.fewest, *judges], [*calls.most, *judges * job.max_attempts]
    likely = costs(fewest * calls.usual_turns, usual)
    likely += costs(calls.first_repair, usual, _REPAIRED, are_first=False)
    return costs(fewest, short), likely, costs(most, long)


def _total(costs_by_job: tuple[list[Decimal | None], ...], scale: float) -> float | None:
    usd = prices.total([cost for costs in costs_by_job for cost in costs])
    return None if usd is None else float(usd) * scale
