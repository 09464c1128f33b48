"""Whether workers' consumers run. As a program it is a container's health check, for the workers on this host.

A heartbeat shows only that a process reaches the database, so each consumer is asked through Redis.
"""

import sys
from contextlib import closing

from redraft.schemas.errors import SetupError
from redraft.settings import Settings
from redraft.store import worker_groups
from redraft.store.database import Database
from redraft.workers.celery.app import consumer_name
from redraft.workers.celery.broker import Broker


def require_consumers(settings: Settings, db: Database, host: str | None = None) -> None:
    """Of the fleet's live workers, or of those on one host."""
    workers = worker_groups.queues_by_worker(db, host)
    if not workers:
        raise SetupError(f"no live worker{' on this host' if host else ''}; start one with `redraft worker`")
    consumers = {consumer_name(worker, queue) for worker, queues in workers.items() for queue in queues}
    with closing(Broker(settings.broker_url, worker_groups.FLEET)) as broker:
        if stopped := sorted(consumers - broker.running(consumers)):
            raise SetupError(f"no messages are taken from {broker} by {', '.join(stopped)}; see the workers' logs")


if __name__ == "__main__":
    try:
        settings = Settings.load()
        require_consumers(settings, Database(settings), worker_groups.this_host())
    except SetupError as error:
        sys.exit(str(error))
