"""How fast each worker is beside the others. Slow to believe a difference, as a move costs a reload."""

import statistics
from collections import Counter
from collections.abc import Iterable

_WINDOW_S, _WINDOW_ROUNDS = 0.5, 2
_NOISE, _SLOWEST = 1.6, 0.02
_FORGIVEN_PER_WINDOW = 1.03


class WorkerSpeeds:
    def __init__(self) -> None:
        self._bytes: Counter[int] = Counter()
        self._seconds: dict[int, float] = {}
        self._distracted: set[int] = set()
        self._rounds, self._since_s = 0, 0.0
        self._recent: dict[int, tuple[float, float]] = {}

    def note(self, worker: int, done_bytes: int, seconds: float, was_loading: bool) -> None:
        if was_loading:
            self._distracted.add(worker)
        self._bytes[worker] += done_bytes
        self._seconds[worker] = self._seconds.get(worker, 0) + seconds

    def presume(self, worker: int, speed: float) -> None:
        self._recent[worker] = (max(_SLOWEST, speed),) * 2

    def round_ended(self, now_s: float) -> bool:
        """Whether that ended a window of measuring."""
        self._rounds += 1
        if self._rounds < _WINDOW_ROUNDS or now_s - self._since_s < _WINDOW_S:
            return False
        rates = {
            worker: self._bytes[worker] / seconds for worker, seconds in self._seconds.items() if seconds
        }
        # Where the time goes elsewhere, such as to the master, the workers' differences do not matter.
        if len(rates) > 1 and max(self._seconds.values()) >= (now_s - self._since_s) / 2:
            usual = statistics.median_high(rates.values())
            for worker, rate in rates.items():
                # Loading beside the computing takes up to half of a worker.
                speed = min(1, 2 * rate / usual) if worker in self._distracted else rate / usual
                self._recent[worker] = (self._recent.get(worker, (1, 1))[1], max(_SLOWEST, speed))
        for worker in self._recent.keys() - rates.keys():  # one that lost all its shards gets another try
            self.presume(worker, min(1, max(self._recent[worker]) * _FORGIVEN_PER_WINDOW))
        self._distracted.clear()
        self._bytes, self._seconds, self._rounds, self._since_s = Counter(), {}, 0, now_s
        return True

    def speeds(self, workers: Iterable[int]) -> dict[int, float]:
        """1, unless the last two windows agree on something else."""
        found = {}
        for worker in workers:
            low, high = sorted(self._recent.get(worker, (1, 1)))
            found[worker] = high if high < 1 / _NOISE else low if low > _NOISE else 1.0
        return found

    def forget(self, worker: int) -> None:
        for table in (self._bytes, self._seconds, self._recent):
            table.pop(worker, None)
