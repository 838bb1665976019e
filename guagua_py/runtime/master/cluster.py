"""Runs rounds: feeds the coordinator what the workers say, and carries out its instructions."""

import logging
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from queue import Empty
from typing import Any

from guagua_py.data.files.locality import short_name
from guagua_py.data.files.splits import ShardPlan
from guagua_py.errors import ConfigError, DataError, GuaguaError, JobError
from guagua_py.program import Program, add_up
from guagua_py.runtime.master.server import Disconnected, Received, Server
from guagua_py.runtime.master.worker_registry import WorkerRegistry
from guagua_py.runtime.protocol import guagua_pb2 as pb
from guagua_py.runtime.protocol import wire
from guagua_py.runtime.protocol.merge_tree import MergeTree, Span, combiner
from guagua_py.runtime.protocol.pickling import ship
from guagua_py.runtime.protocol.rounds import ITERATE, Effects, Request
from guagua_py.runtime.protocol.shared_values import SharedValue, count_in_common
from guagua_py.runtime.scheduler import events as ev
from guagua_py.runtime.scheduler.coordinator import Coordinator, Policy
from guagua_py.serialization import values

_TICK_S, _STATUS_EVERY_S = 0.03, 1.0
_ERRORS = {kind.__name__: kind for kind in (ConfigError, DataError)}

log = logging.getLogger(__name__)


@dataclass
class _Round:
    request: Request
    message: wire.Payload
    tree: MergeTree
    effects: Effects = field(default_factory=dict)
    committed: bool = False


class Cluster:
    def __init__(
        self,
        program: Program,
        shards: Sequence[ShardPlan],
        policy: Policy,
        server: Server,
        roster: WorkerRegistry,
        on_status: Callable[[dict[str, Any]], None],
    ) -> None:
        self._program, self._shards, self.shard_count = program, shards, len(shards)
        self._server, self._roster, self._on_status = server, roster, on_status
        self._coordinator = Coordinator([shard.size for shard in shards], policy)
        self._pickled_program = [memoryview(ship(program))]
        self._schema: wire.Payload | None = None
        self._shared: list[SharedValue] = []
        self._enlisted: set[int] = set()
        self._round_number, self._could_work = 0, False
        self._tick_due_s = self._status_due_s = 0.0

    def share_value(self, shared: SharedValue) -> None:
        self._shared.append(shared)
        for worker in self._enlisted:
            self._send_shared(worker, shared)

    def _send_shared(self, worker: int, shared: SharedValue) -> None:
        message = pb.ShareValue(name=shared.name, digest=shared.digest)
        self._server.send(worker, pb.ToWorker(share_value=message), [memoryview(shared.encoded)])

    def share_schema(self, schema: Any) -> None:
        self._schema = values.encode(schema)
        for worker in self._enlisted:
            self._server.send(worker, pb.ToWorker(schema=pb.Schema()), self._schema)

    def round(self, request: Request) -> tuple[Any, Effects]:
        tree = MergeTree(len(self._shards), combiner(self._program, request.combine))
        current = _Round(request, values.encode(request.message), tree)
        self._round_number += 1
        self._handle(ev.RoundOpened(self._round_number, request.method == ITERATE), current)
        while not current.committed:
            self._take_next(current)
        if tree.total() is None and "dropped" in current.effects:
            return self.round(request)  # only shards without rows were in time
        return tree.total(), current.effects

    def counts(self) -> dict[str, int]:
        """Since this master started."""
        return {
            "lost_workers": self._roster.lost,
            "local_bytes": self._coordinator.local_bytes,
            "moved_shards": self._coordinator.balancer.moved,
            "backup_shards": self._coordinator.balancer.backed_up,
            "ignored_results": self._coordinator.ignored_results,
        }

    def _take_next(self, current: _Round) -> None:
        if (now_s := time.monotonic()) >= self._tick_due_s:
            self._tick_due_s = now_s + _TICK_S
            self._handle(ev.Ticked(), current)
            # A launcher acts on `can_work`, so that must not go stale while the master is in a long hook.
            if now_s >= self._status_due_s or self._coordinator.can_work != self._could_work:
                self._status_due_s, self._could_work = now_s + _STATUS_EVERY_S, self._coordinator.can_work
                self._on_status(self._status(current))
            return
        try:
            item = self._server.inbox.get(timeout=self._tick_due_s - now_s)
        except Empty:
            return
        if isinstance(item, GuaguaError):
            raise item
        if isinstance(item, Disconnected):
            self._lose(item.worker, item.reason, current)
            return
        if event := self._interpret(item, current):
            self._handle(event, current, item)
        self._server.done_with(item)

    def _lose(self, worker: int, reason: str, current: _Round) -> None:
        if worker in self._roster.members:
            self._roster.lose(worker, reason)
            self._enlisted.discard(worker)
            self._handle(ev.WorkerLost(worker), current)

    def _interpret(self, received: Received, current: _Round) -> ev.Event | None:
        worker, message = received.worker, received.message
        if worker not in self._roster.members:
            if not message.HasField("hello"):
                return None
            kept = self._roster.add(worker, message.hello, self._schema is not None)
            self._roster.members[worker].shared_digests = received.value or ()
            return ev.WorkerJoined(worker, kept, short_name(message.hello.host))
        match message.WhichOneof("body"):
            case "result":
                result = message.result
                self._roster.note_usage(worker, result)
                spans = tuple(Span(span.first, span.stop) for span in result.spans)
                return ev.ResultArrived(worker, result.round, spans, result.seconds)
            case "progress" if message.progress.shard < len(self._shards):
                self._roster.note_progress(message.progress)
                return ev.ShardLoaded(worker, message.progress.shard) if message.progress.loaded else None
            case "trial":
                return ev.TrialBegun(worker, message.trial.round, message.trial.shard)
            case "drain":
                log.info(f"{self._roster.name(worker)} drains")
                return ev.DrainAsked(worker)
            case "ready":
                self._roster.note_fingerprint(worker, message.ready.fingerprint)
            case "log":
                self._roster.note_log(worker, message.log.level, message.log.text)
            case "failure":
                failure = message.failure
                self._roster.note_log(worker, logging.ERROR, failure.traceback)
                if self._coordinator.is_needed(worker):
                    raise _ERRORS.get(failure.kind, JobError)(failure.message)
                # A newcomer that lacks a file or a library must not end a job that runs well without it.
                self._server.dismiss(worker, pb.Stop(error=failure.message))
                self._lose(worker, f"it cannot take part ({failure.message})", current)
        return None

    def _handle(self, event: ev.Event, current: _Round, cause: Received | None = None) -> None:
        send = self._server.send
        for instruction in self._coordinator.handle(event, time.monotonic()):
            match instruction:
                case ev.Compute(worker, number, shards, is_trial):
                    method, _, combine, iteration, ordinal = current.request
                    order = pb.Compute(
                        round=number,
                        iteration=iteration,
                        ordinal=ordinal,
                        shards=shards,
                        method=method,
                        combine=combine,
                        is_trial=is_trial,
                    )
                    send(worker, pb.ToWorker(compute=order), current.message)
                case ev.Merge(spans):
                    assert cause and isinstance(event, ev.ResultArrived)  # noqa: PT018
                    parts = dict(zip(event.spans, cause.value, strict=True))
                    for span in spans:
                        current.tree.add(span, parts[span][0])
                        add_up(current.effects, parts[span][1])
                case ev.Commit(_, dropped):
                    current.committed = True
                    for shard in dropped:
                        current.tree.add(Span(shard, shard + 1), None)
                        current.effects.setdefault("dropped", []).append(shard)
                case ev.Enlist(worker):
                    self._enlist(worker)
                case ev.Load(worker, shards, ahead):
                    plans = pickle.dumps([self._shards[shard] for shard in shards])
                    send(worker, pb.ToWorker(load=pb.Load(ahead=ahead)), [memoryview(plans)])
                case ev.Drop(worker, shards):
                    send(worker, pb.ToWorker(drop=pb.Drop(shards=shards)))
                case ev.Hurry(worker, number):
                    send(worker, pb.ToWorker(hurry=pb.Hurry(round=number)))
                case ev.Release(worker):
                    self._server.dismiss(worker, pb.Stop(drained=True))
                    self._enlisted.discard(worker)
                    self._roster.release(worker)
                case ev.Fail(shard, deaths):
                    raise JobError(
                        f"{self._shards[shard]} kills every worker that takes it: {deaths} have died; "
                        "if they ran out of memory, lower memory.limit or input.shard_bytes, "
                        "or else look for a crash in the program"
                    )
                case ev.Notify(text):
                    log.warning(text)

    def _enlist(self, worker: int) -> None:
        self._enlisted.add(worker)
        setup = self._roster.setup_for(worker)
        setup.keep_shared = count_in_common(self._shared, self._roster.members[worker].shared_digests)
        if setup.keep_shared:
            log.info(f"{self._roster.name(worker)} kept {setup.keep_shared} shared values")
        self._server.send(worker, pb.ToWorker(setup=setup), self._pickled_program)
        for shared in self._shared[setup.keep_shared :]:
            self._send_shared(worker, shared)
        if self._schema is not None:
            self._server.send(worker, pb.ToWorker(schema=pb.Schema()), self._schema)

    def _status(self, current: _Round) -> dict[str, Any]:
        ledger = self._coordinator.ledger
        return {
            "round": self._round_number,
            "round_of": current.request.method.lstrip("@_")
            .replace("iterate", "compute")
            .replace("ready", "load"),
            "waiting_for": self._coordinator.waiting_for(),
            "can_work": self._coordinator.can_work,
            "shards": len(self._shards),
            "shards_done": len(self._shards) - len(ledger.missing),
            **self.counts(),
            "workers": [
                usage
                | {
                    "shards": len(account.owned),
                    "loading": len(account.loading),
                    "draining": account.is_draining,
                }
                for usage in self._roster.usage()
                for account in [ledger.accounts[usage["worker"]]]
            ],
        }
