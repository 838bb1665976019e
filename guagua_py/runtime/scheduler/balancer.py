"""Moves shards to joiners, off drainers and away from the slow, and backs up a round's latest shards.

A shard changes its owner only once the new one has loaded it, so no round waits for a move.
"""

import statistics

from guagua_py.runtime.scheduler.events import Hurry, Notify
from guagua_py.runtime.scheduler.pending_shards import PendingShards
from guagua_py.runtime.scheduler.placement import plan_moves
from guagua_py.runtime.scheduler.worker_speeds import WorkerSpeeds

_LATE_FACTOR, _LATE_SLACK_S = 1.25, 0.4


class Balancer:
    def __init__(self, ledger: PendingShards, chases_stragglers: bool) -> None:
        self._ledger, self._chases_stragglers = ledger, chases_stragglers
        self._speedometer = WorkerSpeeds()
        self._moves: dict[int, int] = {}
        self._backups: dict[int, int] = {}
        self._named_slow: set[int] = set()
        self._settled: object = None
        self.paces: dict[int, float] = {}
        """Seconds per byte, of the workers that have finished their first order in the open round."""
        self.moved = self.backed_up = 0

    def speeds(self) -> dict[int, float]:
        """Of the workers that take shards."""
        return self._speedometer.speeds(
            n for n, account in self._ledger.accounts.items() if not account.is_draining
        )

    def replan(self) -> None:
        ledger, speeds = self._ledger, self.speeds()
        owned = {worker: account.owned for worker, account in ledger.accounts.items()}
        copies = {worker: account.held - account.owned for worker, account in ledger.accounts.items()}
        planned = plan_moves(ledger.sizes, owned, speeds, copies) if speeds else {}
        # A shard that may have killed a worker is not handed around.
        self._moves = {shard: taker for shard, taker in planned.items() if shard not in ledger.deaths}
        for giver in {ledger.owners[shard] for shard in self._moves} - self._named_slow:
            if speeds.get(giver, 1) < 1:
                self._named_slow.add(giver)
                slower = f"{1 / speeds[giver]:.1f} times slower than the others"
                ledger.out.append(Notify(f"worker {giver} is {slower}; shards move away from it"))
        unloaded: dict[int, list[int]] = {}
        for shard, taker in list(self._moves.items()):
            if ledger.accounts[taker].has_loaded(shard):
                self.loaded(taker, shard)
            else:
                unloaded.setdefault(taker, []).append(shard)
        for taker, shards in unloaded.items():
            ledger.load(taker, shards, ahead=True)

    def loaded(self, worker: int, shard: int) -> None:
        ledger = self._ledger
        if (owner := ledger.owners.get(shard, worker)) == worker or ledger.accounts[worker].is_draining:
            return
        if self._moves.get(shard) == worker or shard in ledger.accounts[owner].loading:
            ledger.accounts[owner].turn.was_relieved |= self._backups.get(shard) == worker
            self._moves.pop(shard, None)
            self.moved += 1
            ledger.give(shard, worker)
        if self._backups.get(shard) == worker:
            ledger.ask(worker, [shard])

    def forget(self, worker: int) -> None:
        self._speedometer.forget(worker)
        for table in (self._moves, self._backups):
            for shard in [shard for shard, taker in table.items() if taker == worker]:
                del table[shard]

    def back_up(self, age_s: float) -> None:
        """Each idle worker takes one shard from the end of a late worker's list. The first result counts."""
        ledger = self._ledger
        if not (self._chases_stragglers and self.paces and age_s > _LATE_SLACK_S):
            return
        pace, wanted = statistics.median_low(self.paces.values()), []
        for worker, account in ledger.accounts.items():
            turn = account.turn
            if turn.owed and (
                turn.is_hurried or age_s > _LATE_FACTOR * pace * turn.asked_bytes + _LATE_SLACK_S
            ):
                self.hurry(worker)
                wanted += [
                    n for n in turn.owed & ledger.missing if n not in self._backups and n not in ledger.deaths
                ]
        if not wanted:
            return
        wanted.sort()
        occupied = {worker for shard, worker in self._backups.items() if shard in ledger.missing}
        for worker, speed in self.speeds().items():
            account = ledger.accounts[worker]
            if wanted and speed >= 1 and not (account.is_busy or worker in occupied):
                shard = wanted.pop()
                self._backups[shard] = worker
                self.backed_up += 1
                account.used_copies.add(shard)
                ledger.load(worker, [shard], ahead=True)
                if account.has_loaded(shard):
                    ledger.ask(worker, [shard])

    def hurry(self, worker: int) -> None:
        turn = self._ledger.accounts[worker].turn
        if not turn.is_hurried:
            turn.is_hurried = True
            self._ledger.out.append(Hurry(worker, self._ledger.round))

    def round_ended(self, age_s: float, now_s: float) -> None:
        ledger = self._ledger
        self._backups.clear()
        self.paces.clear()
        usual_bytes = statistics.median_high(
            [each.turn.done_bytes for each in ledger.accounts.values()] or [0]
        )
        for worker, account in ledger.accounts.items():
            turn, is_loading = account.turn, bool(account.loading)
            if turn.was_relieved and usual_bytes:  # all were busy for the same time
                self._speedometer.presume(worker, min(1, turn.done_bytes / usual_bytes))
            if self._chases_stragglers and turn.asked and not turn.had_to_load:
                if turn.owed:  # it had begun at least one more shard, or else it is slower still
                    begun = ledger.sizes[min(turn.owed)] // 2 + 1
                    self._speedometer.note(worker, turn.done_bytes + begun, age_s, is_loading)
                else:
                    self._speedometer.note(worker, turn.done_bytes, turn.seconds, is_loading)
            turn.owed.clear()
            turn.queued.clear()
        if self._speedometer.round_ended(now_s):
            # Planning looks at every shard, and most jobs never need it.
            if (
                (situation := (self.speeds(), ledger.changes)) != self._settled
                or self._moves
                or ledger.deaths
            ):
                self.replan()
                self._settled = None if ledger.deaths else situation
            for worker, account in ledger.accounts.items():
                if len(account.held) == len(account.owned):
                    continue
                idle = account.held - account.owned - account.used_copies
                if idle := {shard for shard in idle if self._moves.get(shard) != worker}:
                    ledger.drop(worker, idle)
                account.used_copies.clear()
