"""A comparison's arms: the ways in which a file's jobs are run, and the batches that run them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from redraft.compare import judges
from redraft.jobs import files, relocation
from redraft.jobs.files import JobFile
from redraft.jobs.submission import Submitter
from redraft.schemas.errors import InputError
from redraft.schemas.model_spec import split_ladder
from redraft.schemas.text import digest
from redraft.store import batches
from redraft.store.batches import Batch
from redraft.store.comparisons import BATCH_SUFFIX

MAX_MODELS = 10

_Loader = Callable[..., JobFile]

# The one with no feedback comes first, since each arm is measured against those before it.
_WAYS_TO_REFLECT = ("resample", "inline", "separate")
_UNFIT = {
    "approved": "its effects would run in every arm, with nobody asked",
    "plan": "its effects would run in every arm",
    "memory": "one arm would learn from another",
}


@dataclass(frozen=True)
class Variant:
    """One way to run the jobs."""

    name: str
    file: JobFile
    # In place of the jobs' own, where it is not None.
    model: str | None
    reflect: str | None = None
    # The models that were given to judges that name none.
    judges: tuple[str, ...] = ()

    @property
    def drafter(self) -> str | None:
        return self.model and self.model.partition(",")[0]


@dataclass(frozen=True)
class Arm:
    variant: Variant
    batch: Batch
    # The batch that makes its first attempts, for every arm that starts with the same model.
    drafts: Batch


def read_variants(
    submitter: Submitter, file: Path, models: Sequence[str], limit: int | None, encoding: str | None = None
) -> list[Variant]:
    """Two or more models are compared with each other. Otherwise the ways to reflect are."""
    if any(model.lstrip().startswith(("[", "{")) for model in models):
        raise InputError("`compare` takes models by their names; put a model with settings into the job file")
    ladders = [",".join(map(str, split_ladder([model]))) for model in models]
    if len(ladders) > MAX_MODELS:
        raise InputError(f"a comparison takes at most {MAX_MODELS} models, not {len(ladders)}")
    if len(set(ladders)) < len(ladders) or "" in ladders:
        raise InputError("each --model must name a model, and another than the rest")
    load = partial(files.load, limit=limit, encoding=encoding)
    return _with_one_judge(submitter, _variants(submitter, file, ladders, load), load)


def _variants(submitter: Submitter, file: Path, ladders: list[str], load: _Loader) -> list[Variant]:
    if len(ladders) > 1:
        return [Variant(ladder, _load(submitter, file, ladder, load), ladder) for ladder in ladders]
    model = ladders[0] if ladders else None
    loaded = _load(submitter, file, model, load)
    if all(job.spec["max_attempts"] == 1 for job in loaded.jobs):
        raise InputError(f"every job in {file} has max_attempts: 1, so none would ever reflect")
    return [Variant(reflect, loaded, model, reflect) for reflect in _WAYS_TO_REFLECT]


def _with_one_judge(submitter: Submitter, variants: list[Variant], load: _Loader) -> list[Variant]:
    as_written, model = variants[-1].file, variants[-1].model
    if not judges.any_unnamed(as_written):
        return variants
    if model:
        # For a job that names no model either. Whoever gave --model may have no key for the default one.
        settings = submitter.settings.model_copy(update={"model": model})
        as_written = load(settings, submitter.db, as_written.path)
    models = judges.last_models(as_written)
    pinned = [judges.pin(variant.file, models) for variant in variants]
    return [
        replace(variant, file=file, judges=tuple(sorted(map(str, used))))
        for variant, (file, used) in zip(variants, pinned, strict=True)
    ]


def open_arm(submitter: Submitter, variant: Variant) -> Arm:
    """Find the variant's batches, or create them."""
    drafts = _batch(submitter, variant.file.path, "drafts", variant.drafter)
    return Arm(variant, _batch(submitter, variant.file.path, variant.reflect, variant.model), drafts)


def batches_of(arms: Sequence[Arm]) -> list[Batch]:
    return [*dict.fromkeys(arm.drafts for arm in arms), *(arm.batch for arm in arms)]


def _batch(submitter: Submitter, file: Path, kind: str | None, model: str | None) -> Batch:
    short = [named.partition(":")[2].rpartition("/")[2] for named in (model or "").split(",")]
    name = "@".join(filter(None, [file.stem, re.sub(r"[^\w.+-]", "-", "+".join(short))[:80], kind]))
    # No real file stands below a file, so this is never the batch of one that is run.
    return batches.for_file(
        submitter.db, file / digest(f"{model} {kind}")[:16] / f"{name}{BATCH_SUFFIX}", submitter.group
    )


def _load(submitter: Submitter, file: Path, model: str | None, load: _Loader) -> JobFile:
    loaded = load(submitter.settings, submitter.db, file, model=model)
    for job in loaded.jobs:
        _require_fit(job.spec, f"{file}: job {job.spec['id'] or job.position}")
    relocation.follow_file(submitter.db, loaded.path, loaded.sample)
    return loaded


def _require_fit(spec: dict[str, Any], place: str) -> None:
    for field, why in _UNFIT.items():
        if spec.get(field):
            raise InputError(f"{place} has `{field}`, so it cannot be compared: {why}")
    for name, agent in spec.get("agents", {}).items():
        _require_fit(agent, f"{place}, agent {name}")
