"""The embedded workers of one process share a transport."""

import threading
from queue import Queue

from redraft.schemas.moves import Message, Stage
from redraft.workers.celery.broker import Broker
from redraft.workers.celery.memory_transport import Channel, Transport
from tests.helpers import SHORT
from tests.services import until


def test_closing_is_not_upset_by_a_queue_that_another_worker_makes_meanwhile(monkeypatch):
    class Overtaken(Queue):
        def empty(self):
            Channel.queues["another worker's"] = Queue()
            return super().empty()

    monkeypatch.setattr(Channel, "queues", {"first": Overtaken()})
    broker = Broker(None, "ours")
    broker.send([Message("job", 1, Stage.ACT, Stage.ACT.queue)])
    assert len(Channel.queues) == 2
    broker.delete_queues()
    broker.close()
    assert list(Channel.queues) == ["first"]


def test_a_closed_client_leaves_no_queue_or_exchange(serve, solve):
    serve(lambda _: "Hi")
    before = {*Channel.queues, *Transport.global_state.exchanges}
    solve(check=SHORT)
    until(lambda: not any(thread.name.startswith("redraft") for thread in threading.enumerate()))
    assert {name for name in (*Channel.queues, *Transport.global_state.exchanges) if "redraft" in name} <= before
