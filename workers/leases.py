"""The claims that a worker holds, kept alive for as long as their steps' deadlines allow."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from redraft.schemas.deadline import Deadline
from redraft.schemas.moves import Message, Queue
from redraft.store import claims
from redraft.store.claims import Claim
from redraft.store.database import Database


class Leases:
    def __init__(self, db: Database, seconds: float):
        self._db, self._seconds = db, seconds
        self._held: dict[str, tuple[Claim, Deadline]] = {}
        self._changed = threading.Condition()

    def add(self, claim: Claim) -> Deadline:
        """The step's deadline. A claim that is held already keeps the one that it has."""
        with self._changed:
            return self._held.setdefault(claim.token, (claim, Deadline()))[1]

    @contextmanager
    def hold(self, claim: Claim) -> Iterator[Deadline]:
        try:
            yield self.add(claim)
        finally:
            with self._changed:
                del self._held[claim.token]
                self._changed.notify_all()

    def renew(self) -> None:
        """A step past its deadline is left to lapse, and the rescuer gives it to another worker."""
        if in_time := [claim for claim, deadline in self._snapshot() if not deadline.passed]:
            claims.renew(self._db, in_time, self._seconds)

    def abandon_lost(self) -> None:
        """Stop the steps that were cancelled or given to another worker."""
        if held := self._snapshot():
            current = claims.still_held(self._db, [claim for claim, _ in held])
            for claim, deadline in held:
                if claim.token not in current:
                    deadline.abandon()

    def hand_back(self) -> list[Message]:
        held = self._snapshot()
        for _, deadline in held:
            deadline.abandon()
        return claims.release(self._db, [claim for claim, _ in held])

    def wait_until_idle(self, seconds: float, *queues: Queue) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: not any(claim.queue in queues for claim, _ in self._held.values()), seconds
            )

    def _snapshot(self) -> list[tuple[Claim, Deadline]]:
        with self._changed:
            return list(self._held.values())
