"""The contexts that hooks get, on the master and on the workers, have this part in common."""

import operator
from abc import ABC, abstractmethod

import numpy as np

from guagua_py.config.job import Job
from guagua_py.errors import JobError
from guagua_py.runtime.protocol.shared_values import SharedValues

MASTER_SHARD = (1 << 32) - 1
"""The master's random numbers are seeded like those of a shard with this number."""

# These phases number their rounds from here, so that the seeds do not depend on what a resumed job skips.
START_ORDINAL = 1 << 30
FINISH_ORDINAL = 1 << 31


class BaseContext(ABC):
    """This class implements `program.Context`."""

    settings: Job
    iteration: int
    shared: SharedValues

    _seed_key: tuple[int, ...]
    """With the job's seed, the iteration, the round's ordinal and the shard decide the random numbers."""
    _random: np.random.Generator | None = None

    @property
    def random(self) -> np.random.Generator:
        if self._random is None:
            seed = np.random.SeedSequence(self.settings.seed, spawn_key=self._seed_key)
            self._random = np.random.Generator(np.random.PCG64(seed))
        return self._random

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a counter. Only whole numbers have the same sum in any order."""
        if not (isinstance(name, str) and hasattr(amount, "__index__")):
            raise JobError(f"count takes a name and a whole number, not {name!r} and {amount!r}")
        counts = self._counts()
        counts[name] = counts.get(name, 0) + operator.index(amount)

    @abstractmethod
    def _counts(self) -> dict[str, int]:
        """Return the dict that `count` adds to."""
