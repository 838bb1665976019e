"""Runs rounds: feeds the coordinator what the workers say, and carries out its instructions."""

import logging
import pickle
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from queue import Empty
from typing import Any

from guagua_py.data import values
from guagua_py.data.splits import ShardPlan
from guagua_py.errors import ConfigError, DataError, GuaguaError, JobError
from guagua_py.program import Program, add_up
from guagua_py.runtime import coordinator as machine
from guagua_py.runtime import guagua_pb2 as pb
from guagua_py.runtime import wire
from guagua_py.runtime.observer import Observer
from guagua_py.runtime.roster import Roster
from guagua_py.runtime.rounds import Effects, Request
from guagua_py.runtime.server import Disconnected, Received, Server
from guagua_py.runtime.shipping import ship
from guagua_py.runtime.tree import MergeTree, Span, combiner

_TICK_S = 1.0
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
        quorum: int,
        server: Server,
        roster: Roster,
        observer: Observer,
    ) -> None:
        self._program, self._shards, self.shard_count = program, shards, len(shards)
        self._server, self._roster, self._observer = server, roster, observer
        self._coordinator = machine.Coordinator([shard.size for shard in shards], quorum)
        self._pickled_program = [memoryview(ship(program))]
        self._schema: wire.Payload | None = None
        self._round_number = 0
        self._read_bytes = [0] * len(shards)
        self._read_total, self._input_bytes = 0, sum(shard.size for shard in shards)

    def share_schema(self, schema: Any) -> None:
        self._schema = values.encode(schema)
        for worker in self._roster.members:
            self._server.send(worker, pb.ToWorker(schema=pb.Schema()), self._schema)

    def round(self, request: Request) -> tuple[Any, Effects]:
        tree = MergeTree(len(self._shards), combiner(self._program, request.combine))
        current = _Round(request, values.encode(request.message), tree)
        self._round_number += 1
        self._handle(machine.RoundOpened(self._round_number), current)
        while not current.committed:
            self._take_next(current)
        return tree.total(), current.effects

    def _take_next(self, current: _Round) -> None:
        try:
            item = self._server.inbox.get(timeout=_TICK_S)
        except Empty:
            self._handle(machine.Ticked(time.monotonic()), current)
            return
        if isinstance(item, GuaguaError):
            raise item
        if isinstance(item, Disconnected):
            if item.worker in self._roster.members:
                self._roster.remove(item.worker, item.reason)
                self._handle(machine.WorkerLost(item.worker), current)
            return
        if event := self._interpret(item):
            self._handle(event, current, item)
        self._server.done_with(item)

    def _interpret(self, received: Received) -> machine.Event | None:
        worker, message = received.worker, received.message
        if worker not in self._roster.members:
            self._roster.add(worker, message.hello)
            return machine.WorkerJoined(worker)
        match message.WhichOneof("body"):
            case "result":
                result = message.result
                self._roster.note_usage(worker, result)
                return machine.ResultArrived(
                    worker, result.round, tuple(Span(s.first, s.stop) for s in result.spans)
                )
            case "progress" if message.progress.shard < len(self._shards):
                self._note_progress(message.progress)
                return (
                    machine.ShardLoaded(worker, message.progress.shard) if message.progress.loaded else None
                )
            case "ready":
                self._roster.note_fingerprint(worker, message.ready.fingerprint)
            case "log":
                self._roster.note_log(worker, message.log.level, message.log.text)
            case "failure":
                failure = message.failure
                self._roster.note_log(worker, logging.ERROR, failure.traceback)
                raise _ERRORS.get(failure.kind, JobError)(failure.message)
        return None

    def _note_progress(self, progress: pb.Progress) -> None:
        gained = max(0, progress.read_bytes - self._read_bytes[progress.shard])
        if gained:
            self._read_bytes[progress.shard] += gained
            self._read_total += gained
            self._observer.loading(self._read_total, self._input_bytes)

    def _handle(self, event: machine.Event, current: _Round, cause: Received | None = None) -> None:
        for instruction in self._coordinator.handle(event):
            match instruction:
                case machine.Enlist(worker):
                    self._enlist(worker)
                case machine.Load(worker, shards):
                    plans = pickle.dumps([self._shards[shard] for shard in shards])
                    self._server.send(worker, pb.ToWorker(load=pb.Load()), [memoryview(plans)])
                case machine.Compute(worker, number, shards):
                    order = pb.Compute(
                        round=number,
                        iteration=current.request.iteration,
                        ordinal=current.request.ordinal,
                        shards=shards,
                        method=current.request.method,
                        combine=current.request.combine,
                    )
                    self._server.send(worker, pb.ToWorker(compute=order), current.message)
                case machine.Merge():
                    assert cause and isinstance(event, machine.ResultArrived)  # noqa: PT018
                    for span, (value, effects) in zip(event.spans, cause.value, strict=True):
                        add_up(current.effects, effects)
                        current.tree.add(span, value)
                case machine.Commit():
                    current.committed = True
                case machine.ReportWait(reason):
                    log.warning(reason)

    def _enlist(self, worker: int) -> None:
        setup = pb.Setup(
            worker=worker, workers_on_host=self._roster.sharing_host(worker), shard_count=len(self._shards)
        )
        self._server.send(worker, pb.ToWorker(setup=setup), self._pickled_program)
        if self._schema is not None:
            self._server.send(worker, pb.ToWorker(schema=pb.Schema()), self._schema)
