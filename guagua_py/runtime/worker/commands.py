"""Carries out a master's orders. It outlives any one connection, and so do its shards."""

import logging
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from guagua_py import host, startup
from guagua_py.arrays import Array
from guagua_py.config.sizes import format_size
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.errors import GuaguaError, JobError, explain
from guagua_py.program import Program
from guagua_py.runtime.protocol import guagua_pb2 as pb
from guagua_py.runtime.protocol import wire
from guagua_py.runtime.protocol.merge_tree import Span, combiner
from guagua_py.runtime.protocol.rounds import ITERATE, Request
from guagua_py.runtime.protocol.shared_values import SharedValues
from guagua_py.runtime.worker.results import ResultBuffer
from guagua_py.runtime.worker.shard_store import ShardStore, budget_bytes
from guagua_py.serialization import values

_MAX_TEXT = 100_000
_TIME_TO_SEND_S = 0.1

log = logging.getLogger(__name__)

Task = Callable[[], None]


class CommandRunner(logging.Handler):
    """Also passes the worker's log on to the master, since this host may be gone by the time it is read."""

    def __init__(self, threads: int | None) -> None:
        super().__init__()
        self._threads = threads
        self._outbox: wire.Outbox[pb.ToMaster] = wire.Outbox()
        self._holder: ShardStore | None = None
        self._setup = pb.Setup()
        self._shared = SharedValues()
        self._round, self._hurried_round = 0, 0
        self._open: list[ResultBuffer] = []
        self.is_draining = False
        self._computing: SimpleQueue[Task] = SimpleQueue()
        self._loading: SimpleQueue[Task] = SimpleQueue()
        _serve(self._computing)

    def connect(self, hello: pb.Hello) -> wire.Outbox[pb.ToMaster]:
        """What was asked over the last connection is void."""
        self._begin_round(0)
        self._hurried_round, outbox = 0, wire.Outbox[pb.ToMaster]()
        if self._holder:
            hello.stamp, hello.has_schema = self._setup.stamp, self._holder.has_schema
            hello.shards.extend(self._holder.loaded())
        digests = values.encode(self._shared.digests()) if self._shared else ()
        outbox.send(pb.ToMaster(hello=hello), digests)
        self._outbox = outbox
        if self.is_draining:
            self.drain()
        return outbox

    def drain(self) -> None:
        self.is_draining = True
        self._outbox.send(pb.ToMaster(drain=pb.Drain()))

    def emit(self, record: logging.LogRecord) -> None:
        self._outbox.send(pb.ToMaster(log=pb.Log(level=record.levelno, text=_sendable(record.getMessage()))))

    def take(self, message: pb.ToWorker, payload: Array) -> None:
        """Returns soon: loading and computing have threads of their own."""
        payload.flags.writeable = False  # every shard gets the same arrays
        with self._reporting_failure():
            if message.HasField("setup"):
                self._holder, holder = None, self._holder
                self._setup = message.setup
                with startup.importing():
                    program = pickle.loads(payload.data)
                self._holder = self._set_up(program, holder)
            elif holder := self._holder:
                self._carry_out(holder, message, payload)

    def _carry_out(self, holder: ShardStore, message: pb.ToWorker, payload: Array) -> None:
        match message.WhichOneof("body"):
            case "compute":
                order = message.compute
                if order.round != self._round:
                    self._begin_round(order.round)
                request = Request(
                    order.method, values.decode(payload), order.combine, order.iteration, order.ordinal
                )
                send = partial(_send_result, self._outbox, holder, order.round, order.method)
                answers = ResultBuffer(self._setup.shard_count, combiner(holder.program, order.combine), send)
                self._open.append(answers)
                if self._hurried_round == order.round:
                    answers.hurry()
                if order.is_trial:
                    self._computing.put(partial(_announce_trial, self._outbox, order))
                self._computing.put(partial(self._compute, holder, list(order.shards), request, answers))
            case "hurry" if message.hurry.round == self._round:
                self._hurried_round = self._round
                for answers in self._open:
                    answers.hurry()
            case "load":
                holder.take(plans := pickle.loads(payload.data))
                for plan in plans if message.load.ahead else ():
                    self._loading.put(partial(self._load_ahead, holder, plan.index))
            case "drop":
                holder.drop(message.drop.shards)
            case "share_value":
                self._begin_round(0)
                self._shared.add(message.share_value.name, values.decode(payload), message.share_value.digest)
            case "schema":
                self._begin_round(0)
                holder.adopt_schema(values.decode(payload))

    def _begin_round(self, number: int) -> None:
        for answers in self._open:
            answers.is_unwanted = True
        self._round, self._open = number, []

    def _set_up(self, program: Program, holder: ShardStore | None) -> ShardStore:
        # A shard computes on one thread: BLAS on several would change the last bits.
        threadpool_limits(1)
        pa.set_cpu_count(1)
        setup, job = self._setup, program.job
        if not job.names_users_code:
            startup.keep_pandas_out()
        if holder:
            holder.keep_only(setup.keep)
            if setup.keep_shared < len(self._shared):
                holder.drop_caches()
        self._shared.keep_first(setup.keep_shared)
        if holder and setup.keep:
            program.schema, holder.program = holder.program.schema, program
        else:
            threads = self._threads or job.cluster.threads or max(1, host.cores() // setup.workers_on_host)
            for _ in range(threads - (holder.threads if holder else 0)):
                _serve(self._loading)
            storage = BlockStorage(budget_bytes(job, setup.workers_on_host), job.memory.spill_dir)
            holder = ShardStore(program, storage, threads, self._shared)
        holder.on_progress = partial(self._report_progress, holder)
        log.info(
            f"worker {setup.worker}: {holder.threads} threads, "
            f"{format_size(holder.storage.budget_bytes)} for rows"
        )
        self._outbox.send(pb.ToMaster(ready=pb.Ready(fingerprint=program.fingerprint())))
        return holder

    def _compute(
        self, holder: ShardStore, shards: list[int], request: Request, answers: ResultBuffer
    ) -> None:
        with self._reporting_failure(lambda: not answers.is_unwanted):
            holder.compute(shards, request, answers)
            answers.flush()

    def _load_ahead(self, holder: ShardStore, shard: int) -> None:
        with self._reporting_failure(lambda: holder is self._holder):
            holder.load_ahead(shard)

    def _report_progress(self, holder: ShardStore, shard: int, read_bytes: int, loaded: bool) -> None:
        if holder is self._holder:
            self._outbox.send(
                pb.ToMaster(progress=pb.Progress(shard=shard, read_bytes=read_bytes, loaded=loaded))
            )

    @contextmanager
    def _reporting_failure(self, matters: Callable[[], bool] = lambda: True) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            message = explain(error)
            if not isinstance(error, GuaguaError) or type(error) is JobError:
                message = f"worker {self._setup.worker}: {message}"
            failure = pb.Failure(
                message=_sendable(message),
                traceback=_sendable(traceback.format_exc()),
                kind=type(error).__name__,
            )
            if matters():
                self._outbox.send(pb.ToMaster(failure=failure))


def _serve(tasks: SimpleQueue[Task]) -> None:
    def work() -> None:
        while True:
            tasks.get()()

    threading.Thread(target=work, name="guagua-orders", daemon=True).start()


def _announce_trial(outbox: wire.Outbox[pb.ToMaster], order: pb.Compute) -> None:
    outbox.send(pb.ToMaster(trial=pb.Trial(round=order.round, shard=order.shards[0])))
    time.sleep(_TIME_TO_SEND_S)  # the shard may kill this process at once


def _send_result(
    outbox: wire.Outbox[pb.ToMaster],
    holder: ShardStore,
    round_number: int,
    method: str,
    parts: dict[Span, list[Any]],
    seconds: float,
) -> None:
    result = pb.Result(
        round=round_number,
        spans=[pb.Span(first=span.first, stop=span.stop) for span in parts],
        seconds=seconds,
        load_seconds=holder.load_seconds,
        cached_shards=holder.cached_shards,
        memory_bytes=holder.storage.memory_bytes,
        spilled_bytes=holder.storage.spilled_bytes,
        peak_bytes=0 if method == ITERATE else host.peak_resident_bytes(),
    )
    outbox.send(pb.ToMaster(result=result), values.encode(list(parts.values())))


def _sendable(text: str) -> str:
    return text[:_MAX_TEXT].encode(errors="backslashreplace").decode()
