"""Calls whose steps cannot be saved, since the job was cancelled or given to another worker meanwhile.

They are billed like any other, so they count in their batch's cost and toward both caps, though in no result.
"""

from contextlib import suppress
from decimal import Decimal

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from redraft.schemas.step import Step
from redraft.schemas.tables import jobs, steps
from redraft.store import budgets, families
from redraft.store.claims import Claim
from redraft.store.database import Database
from redraft.store.locks import lock_batches


def charge(db: Database, claim: Claim, step: Step) -> None:
    """Tried only once, so that nothing is charged twice. If that fails, the call's reservation stays."""
    cost = step.cost_usd or Decimal(0)
    is_this_step = (steps.c.number == step.number) & (steps.c.started_at == step.started_at)
    with suppress(DBAPIError), db.write() as connection:
        lock_batches(connection, [claim.batch_id])
        # A save whose commit was not heard of looks refused when it is made again.
        was_saved = connection.scalar(select(steps.c.number).where(steps.c.job_id == claim.job_id, is_this_step))
        was_pruned = not connection.scalar(select(jobs.c.id).where(jobs.c.id == claim.job_id))
        if not (was_saved or was_pruned):
            families.charge_ancestors(connection, claim.job_id, {"spent_usd": jobs.c.spent_usd + cost})
            budgets.spend(connection, {claim.batch_id: cost})
            budgets.settle(connection, claim.token, claim.job_id, claim.batch_id, step.unknown_usd)
