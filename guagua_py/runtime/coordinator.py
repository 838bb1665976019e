"""Decides who holds and computes which shard: events in, instructions out, with no I/O and no clock."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from guagua_py.errors import listing
from guagua_py.runtime.placement import contiguous_ranges
from guagua_py.runtime.tree import Span

PATIENCE_S = 10.0


@dataclass(frozen=True)
class WorkerJoined:
    worker: int


@dataclass(frozen=True)
class WorkerLost:
    worker: int


@dataclass(frozen=True)
class ShardLoaded:
    worker: int
    shard: int


@dataclass(frozen=True)
class RoundOpened:
    round: int


@dataclass(frozen=True)
class ResultArrived:
    worker: int
    round: int
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Ticked:
    now_s: float


Event: TypeAlias = WorkerJoined | WorkerLost | ShardLoaded | RoundOpened | ResultArrived | Ticked


@dataclass(frozen=True)
class Enlist:
    """Send the worker the program, and the schema if there is one."""

    worker: int


@dataclass(frozen=True)
class Load:
    worker: int
    shards: tuple[int, ...]


@dataclass(frozen=True)
class Compute:
    worker: int
    round: int
    shards: tuple[int, ...]


@dataclass(frozen=True)
class Merge:
    """The result that just arrived counts."""


@dataclass(frozen=True)
class Commit:
    """Every shard has been merged exactly once."""

    round: int


@dataclass(frozen=True)
class ReportWait:
    reason: str


Instruction: TypeAlias = Enlist | Load | Compute | Merge | Commit | ReportWait


@dataclass
class _Holdings:
    shards: set[int] = field(default_factory=set)
    loading: set[int] = field(default_factory=set)
    owed: set[int] = field(default_factory=set)
    """The shards whose result the open round lacks."""


class Coordinator:
    def __init__(self, shard_sizes: Sequence[int], quorum: int) -> None:
        self._sizes = shard_sizes
        self._quorum = quorum
        self._workers: dict[int, _Holdings] = {}
        self._homeless = set(range(len(shard_sizes)))
        self._started = False
        self._round = 0
        self._missing: set[int] = set()
        self._quiet_since_s: float | None = None
        self._patience_s = PATIENCE_S
        self.ignored_results = 0

    def handle(self, event: Event) -> list[Instruction]:
        if isinstance(event, Ticked):
            return self._ticked(event.now_s)
        self._quiet_since_s, self._patience_s = None, PATIENCE_S
        match event:
            case WorkerJoined(worker):
                return self._joined(worker)
            case WorkerLost(worker):
                self._homeless |= self._workers.pop(worker, _Holdings()).shards
                return self._place()
            case ShardLoaded(worker, shard):
                self._workers.get(worker, _Holdings()).loading.discard(shard)
                return []
            case RoundOpened(number):
                self._round, self._missing = number, set(range(len(self._sizes)))
                return [
                    order
                    for worker, held in self._workers.items()
                    for order in self._ask(worker, held.shards)
                ]
            case ResultArrived():
                return self._result_arrived(event)

    def waiting_for(self) -> str | None:
        if not self._started:
            return f"waiting for workers to join: {len(self._workers)} of {self._quorum}"
        if not self._workers:
            return "every worker was lost; waiting for one to join"
        late = [
            f"worker {worker} to {'load' if held.loading else 'compute'} "
            f"shard {listing(sorted(held.loading or held.owed), 3)}"
            for worker, held in self._workers.items()
            if held.owed
        ]
        return f"waiting for {listing(late, 3)}" if late else None

    def _joined(self, worker: int) -> list[Instruction]:
        self._workers[worker] = _Holdings()
        if not self._started and len(self._workers) < self._quorum:
            return []
        new = [worker] if self._started else list(self._workers)
        self._started = True
        return [*map(Enlist, new), *self._place()]

    def _place(self) -> list[Instruction]:
        if not (self._started and self._homeless and self._workers):
            return []
        homeless, self._homeless = sorted(self._homeless), set()
        takers = [worker for worker, held in self._workers.items() if not held.shards] or list(self._workers)
        ranges = contiguous_ranges([self._sizes[shard] for shard in homeless], len(takers))
        orders: list[Instruction] = []
        for worker, part in zip(takers, ranges, strict=True):
            if shards := tuple(homeless[part.start : part.stop]):
                self._workers[worker].shards.update(shards)
                self._workers[worker].loading.update(shards)
                orders += [Load(worker, shards), *self._ask(worker, set(shards))]
        return orders

    def _ask(self, worker: int, shards: set[int]) -> list[Instruction]:
        wanted = shards & self._missing
        self._workers[worker].owed |= wanted
        return [Compute(worker, self._round, tuple(sorted(wanted)))] if wanted else []

    def _result_arrived(self, result: ResultArrived) -> list[Instruction]:
        owed = self._workers.get(result.worker, _Holdings()).owed
        fits = sum(span.stop - span.first for span in result.spans) <= len(owed) and all(
            span.is_subtree(len(self._sizes)) for span in result.spans
        )
        shards = [shard for span in result.spans for shard in range(*span)] if fits else []
        if result.round != self._round or not shards or len(owed.intersection(shards)) != len(shards):
            self.ignored_results += 1
            return []
        owed.difference_update(shards)
        self._missing.difference_update(shards)
        return [Merge()] if self._missing else [Merge(), Commit(self._round)]

    def _ticked(self, now_s: float) -> list[Instruction]:
        if self._quiet_since_s is None:
            self._quiet_since_s = now_s
        quiet_s = now_s - self._quiet_since_s
        if quiet_s < self._patience_s or not (reason := self.waiting_for()):
            return []
        self._patience_s *= 2
        return [ReportWait(f"{reason} (for {quiet_s:.0f} s)")]
