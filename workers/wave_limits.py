"""How many calls a model's next wave may have, as a worker learns it from the provider's refusals."""

import time

from redraft.store import waves
from redraft.store.database import AnyRow, Database

# A wave may hang for a day, and leave room beside it.
_TURN_SECONDS = 900


class WaveLimits:
    def __init__(self, db: Database):
        self._db = db
        # By model, once a provider has refused a wave for its size.
        self._max_calls: dict[str, int] = {}
        # When each model's last turn began. Its waves take turns once the provider has taken one and then failed it,
        # since that limit is on all of them together.
        self._turns: dict[str, float] = {}

    def max_calls(self, group: str, model: str, most: int) -> int:
        """0 while another wave has the turn."""
        if model in self._turns:
            if time.monotonic() - self._turns[model] < _TURN_SECONDS and waves.count_of(self._db, group, model):
                return 0
            self._turns[model] = time.monotonic()
        return self._max_calls.get(model, most)

    def lower(self, group: str, refused: AnyRow) -> bool:
        """False if nothing is left to try."""
        model = refused.model
        if refused.remote_id:
            self._turns[model] = time.monotonic()
            if waves.count_of(self._db, group, model) > 1:
                # It may fit when the others are back.
                return True
        if refused.size > 1:
            self._max_calls[model] = refused.size // 2
            return True
        # Halving has not helped, so a resume starts at full size.
        self._lift(model)
        return False

    def double(self, model: str, most: int) -> None:
        """What filled the provider's queue may be gone, and a refusal costs nothing."""
        if (doubled := 2 * self._max_calls.get(model, most)) < most:
            self._max_calls[model] = doubled
        else:
            self._lift(model)

    def _lift(self, model: str) -> None:
        self._max_calls.pop(model, None)
        self._turns.pop(model, None)
