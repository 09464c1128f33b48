"""A comparison under way: first the drafts, then all arms at once, under one cap."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from redraft.compare import jobs
from redraft.compare.arms import Arm, Variant, batches_of, open_arm
from redraft.jobs.submission import Submitter
from redraft.models import prices
from redraft.store import batches, budgets, comparisons, intake
from redraft.store.batches import Batch


class Experiment:
    def __init__(self, submitter: Submitter, variants: Sequence[Variant], max_usd: Decimal | None):
        """As for a batch, None keeps the file's cap and infinity lifts it. Whatever is refused is refused here."""
        models = {model for variant in variants for model in variant.file.models}
        submitter.preflight(models, runs_code=any(variant.file.runs_code for variant in variants))
        self._file = variants[0].file.path
        cap = comparisons.cap_of(submitter.db, self._file) if max_usd is None else max_usd
        self._cap = cap if cap is not None and cap.is_finite() else None
        prices.require_known(models if self._cap is not None else [], submitter.settings.prices)
        self.arms: list[Arm] = [open_arm(submitter, variant) for variant in variants]
        self._submitter, self._db, self._batches = submitter, submitter.db, batches_of(self.arms)

    def run(self, follow: Callable[[Batch], None], *, fresh: bool = False) -> None:
        """Go as far as is possible without a person. `follow` returns when a batch has ended or paused."""
        comparisons.set_cap(self._db, self._file, self._cap)
        for batch in self._batches:
            batches.set_sealed(self._db, batch, False)
            if fresh:
                intake.unlist_all(self._db, batch)
            if self._cap is None:
                budgets.set_cap(self._db, batch.id, None)

        drafting = {arm.drafts: arm for arm in self.arms}
        for arm in drafting.values():
            jobs.list_drafts(self._db, arm)
        if not self._run_to_end(list(drafting), follow):
            for arm in self.arms:
                jobs.list_arm(self._db, arm)
            self._run_to_end([arm.batch for arm in self.arms], follow)

    def _run_to_end(self, group: list[Batch], follow: Callable[[Batch], None]) -> list[Batch]:
        """Returns the batches that are still unfinished."""
        left = self._spend(group, follow)
        if self._cap is None:
            return left
        # Those that have ended leave their shares to the rest.
        while 0 < len(left) < len(group):
            group, left = left, self._spend(left, follow)
        # Shares that are each too small for a call may be enough together.
        return [batch for batch in left if len(left) == 1 or self._spend([batch], follow)]

    def _spend(self, group: list[Batch], follow: Callable[[Batch], None]) -> list[Batch]:
        """Run the batches side by side, on even shares of what is left."""
        # Another command may have changed it meanwhile.
        self._cap = comparisons.cap_of(self._db, self._file)
        if self._cap is not None:
            comparisons.split_cap(self._db, comparisons.batches_of_file(self._db, self._file), self._cap, group)
        for batch in group:
            batches.set_sealed(self._db, batch, True)
            self._submitter.resume(batch)
        for batch in group:
            follow(batch)
        return [batch for batch in group if batches.progress(self._db, batch).unfinished]
