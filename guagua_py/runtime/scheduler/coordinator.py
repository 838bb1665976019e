"""Decides who holds and computes which shard: events in, instructions out, with no I/O and no clock."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from guagua_py.errors import listing
from guagua_py.runtime.scheduler import events as ev
from guagua_py.runtime.scheduler.balancer import Balancer
from guagua_py.runtime.scheduler.pending_shards import Account, PendingShards, Turn
from guagua_py.runtime.scheduler.placement import contiguous_ranges, near_their_blocks, share_out

PATIENCE_S = 10.0
FATAL_STRIKES = 5


@dataclass(frozen=True)
class Policy:
    quorum: int
    chases_stragglers: bool = True
    min_ratio: float = 1.0
    round_timeout_s: float = 5.0
    blocks: Sequence[Mapping[str, int]] = ()
    """Per shard, its bytes on each host."""


class Coordinator:
    def __init__(self, shard_sizes: Sequence[int], policy: Policy) -> None:
        self._policy = policy
        self.ledger = PendingShards(shard_sizes)
        self.balancer = Balancer(self.ledger, policy.chases_stragglers)
        self._accounts = self.ledger.accounts
        self._started = self._may_drop = False
        self._strikes: Counter[int] = Counter()
        """Per shard, the workers that died in its trial."""
        self._drainers: set[int] = set()
        self._now_s = self._opened_s = self._news_s = 0.0
        self._patience_s = PATIENCE_S
        self.ignored_results = 0

    def handle(self, event: ev.Event, now_s: float) -> list[ev.Instruction]:
        self._now_s, self.ledger.out = now_s, []
        if not isinstance(event, ev.Ticked):
            self._news_s, self._patience_s = now_s, PATIENCE_S
        match event:
            case ev.ResultArrived():
                self._result_arrived(event)
                return self.ledger.out
            case ev.WorkerJoined(worker, shards, host):
                self._joined(worker, shards, host)
            case ev.WorkerLost(worker) if worker in self._accounts:
                self._blame(self._accounts[worker])
                self._remove(worker)
            case ev.DrainAsked(worker) if worker in self._accounts:
                self._accounts[worker].is_draining = True
                self._drainers.add(worker)
                self.balancer.forget(worker)
                self.balancer.replan()
            case ev.ShardLoaded(worker, shard) if worker in self._accounts:
                if shard in self._accounts[worker].loading:
                    self._accounts[worker].loading.remove(shard)
                    self.balancer.loaded(worker, shard)
            case ev.TrialBegun(worker, number, shard) if (
                worker in self._accounts and number == self.ledger.round
            ):
                self._accounts[worker].turn.on_trial = shard
            case ev.RoundOpened():
                self._opened(event)
            case ev.Ticked():
                self._ticked()
        if isinstance(event, ev.DrainAsked | ev.RoundOpened | ev.Ticked):
            self._release_the_drained()
        return self.ledger.out

    def waiting_for(self) -> str | None:
        if not self._started:
            return f"waiting for workers to join: {len(self._accounts)} of {self._policy.quorum}"
        if not self._accounts:
            return "no worker is left; waiting for one to join"
        late = []
        for worker, account in self._accounts.items():
            if owed := account.turn.owed & self.ledger.missing:
                unloaded = owed & account.loading
                verb = "load" if unloaded else "compute"
                late.append(f"worker {worker} to {verb} shard {listing(sorted(unloaded or owed), 3)}")
        return f"waiting for {listing(late, 3)}" if late else None

    @property
    def can_work(self) -> bool:
        return self._started and bool(self._accounts)

    @property
    def local_bytes(self) -> int:
        """Of the input, those whose HDFS block is on their shard's worker's host."""
        blocks, owners = self._policy.blocks, self.ledger.owners
        return (
            sum(blocks[shard].get(self._accounts[owners[shard]].host, 0) for shard in owners) if blocks else 0
        )

    def is_needed(self, worker: int) -> bool:
        """Whether the job counts on it for any shard yet."""
        return bool(self._accounts[worker].owned)

    def _joined(self, worker: int, shards: Sequence[int], host: str) -> None:
        held = {shard for shard in shards if 0 <= shard < len(self.ledger.sizes)}
        self._accounts[worker] = Account(held, host)
        for shard in held:  # they killed nobody: the worker was only cut off
            del self.ledger.deaths[shard], self._strikes[shard]
        if self._started or len(self._accounts) >= self._policy.quorum:
            self.ledger.out += map(ev.Enlist, [worker] if self._started else self._accounts)
            self._started = True
            self._place()
            for shard in sorted(held):
                self.balancer.loaded(worker, shard)
            self.balancer.replan()

    def _blame(self, account: Account) -> None:
        owed = account.turn.owed
        self.ledger.deaths.update(owed | account.loading)
        if (shard := account.turn.on_trial) is not None and shard in owed & self.ledger.missing:
            self._strikes[shard] += 1
            if self._strikes[shard] >= FATAL_STRIKES:
                self.ledger.out.append(ev.Fail(shard, self.ledger.deaths[shard]))

    def _remove(self, worker: int) -> None:
        account = self._accounts.pop(worker)
        self._drainers.discard(worker)
        self.balancer.forget(worker)
        for shard in account.owned:
            del self.ledger.owners[shard]
        self._place()
        self.ledger.cover(account.turn.owed | account.turn.queued)

    def _place(self) -> None:
        """Finds owners for the shards that have none: a worker that holds a copy, or else by load."""
        ledger, speeds = self.ledger, self.balancer.speeds()
        if not (self._started and speeds) or len(ledger.owners) == len(ledger.sizes):
            return
        homeless = [shard for shard in range(len(ledger.sizes)) if shard not in ledger.owners]
        for worker in speeds:
            for shard in self._accounts[worker].held:
                if shard not in ledger.owners:
                    ledger.give(shard, worker)
        rest = [shard for shard in homeless if shard not in ledger.owners]
        if ledger.owners:
            loads = {worker: ledger.bytes_of(self._accounts[worker].owned) for worker in speeds}
            shares = share_out(rest, ledger.sizes, loads, speeds)
        else:
            hosts = {worker: self._accounts[worker].host for worker in speeds}
            shares = near_their_blocks(
                contiguous_ranges(ledger.sizes, len(speeds)), hosts, self._policy.blocks
            )
        for worker, shards in shares.items():
            for shard in shards:
                ledger.give(shard, worker)
            ledger.load(worker, shards, ahead=False)
        ledger.cover(homeless)

    def _release_the_drained(self) -> None:
        for worker in sorted(self._drainers):
            account = self._accounts[worker]
            if not (self.balancer.speeds() and (account.owned or account.is_busy)):
                self.ledger.out.append(ev.Release(worker))
                self._remove(worker)

    def _opened(self, event: ev.RoundOpened) -> None:
        ledger = self.ledger
        ledger.round, ledger.missing = event.round, set(range(len(ledger.sizes)))
        self._opened_s, self._may_drop = self._now_s, event.may_drop and self._policy.min_ratio < 1
        for worker, account in self._accounts.items():
            account.turn = Turn()
            ledger.ask(worker, account.owned)

    def _result_arrived(self, result: ev.ResultArrived) -> None:
        ledger, account = self.ledger, self._accounts.get(result.worker)
        if account is None or result.round != ledger.round or not ledger.missing:
            self.ignored_results += 1
            return
        turn, counted = account.turn, []
        spoiled: list[int] = []
        for span in result.spans:
            shards = range(*span)
            if span.is_subtree(len(ledger.sizes)) and turn.asked.issuperset(shards):
                turn.owed.difference_update(shards)
                turn.done_bytes += sum(ledger.sizes[span.first : span.stop])
                if ledger.missing.issuperset(shards):
                    ledger.missing.difference_update(shards)
                    counted.append(span)
                else:  # a merged result cannot be taken apart
                    spoiled += shards
        turn.seconds += result.seconds
        self.ignored_results += len(counted) < len(result.spans)
        if counted:
            ledger.out.append(ev.Merge(tuple(counted)))
        if ledger.deaths:
            for shard in (shard for span in counted for shard in range(*span)):
                del ledger.deaths[shard], self._strikes[shard]
        if not turn.owed and turn.asked:
            self.balancer.paces.setdefault(result.worker, (self._now_s - self._opened_s) / turn.asked_bytes)
        if not ledger.missing:
            self._commit()
            return
        if spoiled:
            ledger.cover(spoiled)
        if turn.queued:
            ledger.ask(result.worker, ())

    def _commit(self) -> None:
        ledger = self.ledger
        ledger.out.append(ev.Commit(ledger.round, tuple(sorted(ledger.missing))))
        ledger.missing = set()
        self.balancer.round_ended(self._now_s - self._opened_s, self._now_s)

    def _ticked(self) -> None:
        ledger, policy, age_s = self.ledger, self._policy, self._now_s - self._opened_s
        if not ledger.missing:
            return
        if not self._may_drop:  # a copy of a slow shard would hold up a worker that the next round needs
            self.balancer.back_up(age_s)
        elif age_s >= policy.round_timeout_s / 2:
            for worker, account in self._accounts.items():
                if account.turn.owed:
                    self.balancer.hurry(worker)
            arrived = len(ledger.sizes) - len(ledger.missing)
            if age_s >= policy.round_timeout_s and arrived / len(ledger.sizes) >= policy.min_ratio:
                self._commit()
                return
        quiet_s = self._now_s - self._news_s
        if quiet_s >= self._patience_s and (reason := self.waiting_for()):
            self._patience_s *= 2
            ledger.out.append(ev.Notify(f"{reason} (for {quiet_s:.0f} s)"))
