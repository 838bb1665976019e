"""Who holds and who owes which shard. Each change adds the instruction that brings it about."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from guagua_py.runtime.scheduler.events import Compute, Drop, Instruction, Load

_ALONE_FROM_DEATHS = 2


@dataclass
class Turn:
    """A worker's part in the open round."""

    asked: set[int] = field(default_factory=set)
    owed: set[int] = field(default_factory=set)
    queued: set[int] = field(default_factory=set)
    """Suspects, which it gets one at a time."""
    on_trial: int | None = None
    asked_bytes: int = 0
    done_bytes: int = 0
    seconds: float = 0
    is_hurried: bool = False
    had_to_load: bool = False
    """A shard that it was asked for, so its time says little of its speed."""
    was_relieved: bool = False
    """Of a shard that another loaded first."""


@dataclass
class Account:
    held: set[int]
    """Owned shards and copies, loaded or not."""
    host: str
    owned: set[int] = field(default_factory=set)
    loading: set[int] = field(default_factory=set)
    used_copies: set[int] = field(default_factory=set)
    is_draining: bool = False
    turn: Turn = field(default_factory=Turn)

    def has_loaded(self, shard: int) -> bool:
        return shard in self.held and shard not in self.loading

    @property
    def is_busy(self) -> bool:
        return bool(self.turn.owed or self.turn.queued)


class PendingShards:
    """Keeps this true: a shard that the open round lacks is owed by a worker, or has no owner."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.accounts: dict[int, Account] = {}
        self.owners: dict[int, int] = {}
        self.changes = 0
        """Of owners."""
        self.round = 0
        self.missing: set[int] = set()
        self.deaths: Counter[int] = Counter()
        """Per shard, the workers that died with it since its last result."""
        self.out: list[Instruction] = []

    def bytes_of(self, shards: Iterable[int]) -> int:
        return sum(map(self.sizes.__getitem__, shards))

    def give(self, shard: int, worker: int) -> None:
        """The former owner keeps a copy, unless it has yet to load it."""
        former, self.changes = self.owners.get(shard), self.changes + 1
        self.owners[shard] = worker
        self.accounts[worker].owned.add(shard)
        if former is not None:
            self.accounts[former].owned.discard(shard)
            if shard in self.accounts[former].loading:
                self.drop(former, {shard})

    def load(self, worker: int, shards: Iterable[int], ahead: bool) -> None:
        account = self.accounts[worker]
        # Only a first loading is skipped: one that waited for a round may now be wanted at once.
        new = {shard for shard in shards if shard not in account.held or (ahead and shard in account.loading)}
        if new:
            account.held |= new
            account.loading |= new
            self.out.append(Load(worker, tuple(sorted(new)), ahead))

    def drop(self, worker: int, shards: set[int]) -> None:
        account = self.accounts[worker]
        for each in (account.held, account.loading, account.turn.owed, account.turn.queued):
            each -= shards
        self.out.append(Drop(worker, tuple(sorted(shards))))
        self.cover(shards)
        self.ask(worker, ())

    def cover(self, shards: Iterable[int]) -> None:
        """Makes sure that their owners owe those that the round lacks."""
        by_owner: dict[int, list[int]] = {}
        for shard in shards:
            if shard in self.missing and shard in self.owners:
                by_owner.setdefault(self.owners[shard], []).append(shard)
        for worker, own in by_owner.items():
            self.ask(worker, own)

    def ask(self, worker: int, shards: Iterable[int]) -> None:
        """A suspect is computed with nothing beside it, so that a death can be laid at its door."""
        turn = self.accounts[worker].turn
        wanted, is_trial = self.missing.intersection(shards) - turn.owed, False
        if self.deaths or turn.queued:
            turn.queued = (turn.queued & self.missing) | {
                n for n in wanted if self.deaths[n] >= _ALONE_FROM_DEATHS
            }
            wanted -= turn.queued
            if turn.queued and not (wanted or turn.owed):
                wanted, is_trial = {min(turn.queued)}, True
                turn.queued -= wanted
        if wanted:
            turn.had_to_load |= not wanted.isdisjoint(self.accounts[worker].loading)
            turn.asked |= wanted
            turn.owed |= wanted
            turn.asked_bytes += self.bytes_of(wanted)
            self.out.append(Compute(worker, self.round, tuple(sorted(wanted)), is_trial))
