"""A worker: dials the master, and carries out its orders until the job ends."""

import logging
import os
import pickle
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

import grpc
import pyarrow as pa
from threadpoolctl import threadpool_limits

from guagua_py import host
from guagua_py.arrays import Array
from guagua_py.config.sizes import format_size
from guagua_py.data import values
from guagua_py.data.store import Storage
from guagua_py.errors import GuaguaError, JobError, explain
from guagua_py.program import Program
from guagua_py.runtime import guagua_pb2 as pb
from guagua_py.runtime import wire
from guagua_py.runtime.access import CERTIFIED_NAME, Ticket
from guagua_py.runtime.guagua_pb2_grpc import MasterStub
from guagua_py.runtime.holder import ShardHolder, budget_bytes
from guagua_py.runtime.rounds import ITERATE, Request

_MAX_TEXT = 100_000

log = logging.getLogger(__name__)


def run_worker(join_file: Path, threads: int | None, timeout_s: float) -> str:
    """Returns why the job failed, or nothing if it is done. A shard may still be computing then."""
    ticket, channel = _dial(join_file, timeout_s)
    outbox: wire.Outbox[pb.ToMaster] = wire.Outbox()
    outbox.send(pb.ToMaster(hello=pb.Hello(host=socket.gethostname(), pid=os.getpid())))
    ours = logging.getLogger("guagua_py")
    ours.setLevel(logging.INFO)
    ours.addHandler(_Forwarder(outbox))
    orders = _Orders(outbox, threads)
    metadata = [("authorization", f"Bearer {ticket.token}"), ("guagua-protocol", wire.PROTOCOL)]
    frames: Iterator[pb.ToWorker] = MasterStub(channel).Join(outbox.frames(), metadata=metadata)  # type: ignore[no-untyped-call]
    try:
        for message in frames:
            if message.HasField("stop"):
                return message.stop.error
            orders.put(message, wire.read_payload(message, frames))
    except grpc.RpcError as error:
        if error.code() in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.FAILED_PRECONDITION):
            raise JobError(f"the master at {ticket.address} refused this worker: {error.details()}") from None
    except ValueError:
        pass  # the stream ended within a message
    finally:
        outbox.close()
        channel.close()
    raise JobError(f"lost the master at {ticket.address}")


def _dial(join_file: Path, timeout_s: float) -> tuple[Ticket, grpc.Channel]:
    """A scheduler may start workers first, so the file may be absent or left from an earlier master."""
    began, told = time.monotonic(), False
    while True:
        problem = f"there is no join file at {join_file}"
        if ticket := Ticket.read(join_file):
            channel = open_channel(ticket)
            try:
                grpc.channel_ready_future(channel).result(timeout=min(timeout_s, 5))
            except grpc.FutureTimeoutError:
                channel.close()
                problem = f"the master of {join_file} does not answer at {ticket.address}"
            else:
                return ticket, channel
        waited_s = time.monotonic() - began
        if waited_s >= timeout_s:
            raise JobError(
                f"{problem}; start guagua master, with --listen HOST:PORT if it is on another host"
            )
        if waited_s > 2 and not told:
            log.warning(f"{problem}; trying for {timeout_s:.0f} s")
            told = True
        time.sleep(0.01 if waited_s < 2 else 0.25)


def open_channel(ticket: Ticket) -> grpc.Channel:
    if ticket.address.startswith("unix:"):
        return grpc.insecure_channel(ticket.address, wire.CHANNEL_OPTIONS)
    credentials = grpc.ssl_channel_credentials(str(ticket.certificate).encode())
    return grpc.secure_channel(
        ticket.address,
        credentials,
        [*wire.CHANNEL_OPTIONS, ("grpc.ssl_target_name_override", CERTIFIED_NAME)],
    )


class _Forwarder(logging.Handler):
    """The master keeps every worker's log, since the worker's host may be gone by the time it is read."""

    def __init__(self, outbox: wire.Outbox[pb.ToMaster]) -> None:
        super().__init__()
        self._outbox = outbox

    def emit(self, record: logging.LogRecord) -> None:
        self._outbox.send(pb.ToMaster(log=pb.Log(level=record.levelno, text=_sendable(record.getMessage()))))


class _Orders:
    """Works through the master's orders on a thread of its own, so that a Stop is heard at once."""

    _holder: ShardHolder

    def __init__(self, outbox: wire.Outbox[pb.ToMaster], threads: int | None) -> None:
        self._outbox, self._threads = outbox, threads
        self._queue: SimpleQueue[tuple[pb.ToWorker, Array]] = SimpleQueue()
        self._number = 0
        self._load_seconds = self._compute_seconds = 0.0
        threading.Thread(target=self._work, name="guagua-orders", daemon=True).start()

    def put(self, message: pb.ToWorker, payload: Array) -> None:
        payload.flags.writeable = False  # every shard gets the same arrays
        self._queue.put((message, payload))

    def _work(self) -> None:
        try:
            while True:
                self._carry_out(*self._queue.get())
        except BaseException as error:
            message = explain(error)
            if not isinstance(error, GuaguaError) or type(error) is JobError:
                message = f"worker {self._number}: {message}"
            failure = pb.Failure(
                message=_sendable(message),
                traceback=_sendable(traceback.format_exc()),
                kind=type(error).__name__,
            )
            self._outbox.send(pb.ToMaster(failure=failure))

    def _carry_out(self, message: pb.ToWorker, payload: Array) -> None:
        began = time.monotonic()
        match message.WhichOneof("body"):
            case "setup":
                self._number = message.setup.worker
                self._set_up(message.setup, pickle.loads(payload.data))
            case "load":
                self._holder.load(pickle.loads(payload.data), self._report_progress)
            case "schema":
                self._holder.adopt_schema(values.decode(payload))
            case "compute":
                self._compute(message.compute, payload)
                return
        self._load_seconds += time.monotonic() - began

    def _set_up(self, setup: pb.Setup, program: Program) -> None:
        # A shard computes on one thread: BLAS on several would change the last bits.
        threadpool_limits(1)
        pa.set_cpu_count(1)
        job = program.job
        threads = self._threads or job.cluster.threads or max(1, host.cores() // setup.workers_on_host)
        storage = Storage(budget_bytes(job.memory, setup.workers_on_host), job.memory.spill_dir)
        self._holder = ShardHolder(program, setup.shard_count, storage, threads)
        log.info(f"worker {setup.worker}: {threads} threads, {format_size(storage.budget_bytes)} for rows")
        self._outbox.send(pb.ToMaster(ready=pb.Ready(fingerprint=program.fingerprint())))

    def _report_progress(self, shard: int, read_bytes: int, loaded: bool) -> None:
        self._outbox.send(
            pb.ToMaster(progress=pb.Progress(shard=shard, read_bytes=read_bytes, loaded=loaded))
        )

    def _compute(self, order: pb.Compute, payload: Array) -> None:
        began = time.monotonic()
        request = Request(order.method, values.decode(payload), order.combine, order.iteration, order.ordinal)
        subtrees = self._holder.compute(order.shards, request)
        self._compute_seconds += time.monotonic() - began
        result = pb.Result(
            load_seconds=self._load_seconds,
            compute_seconds=self._compute_seconds,
            round=order.round,
            spans=[pb.Span(first=span.first, stop=span.stop) for span in subtrees],
            memory_bytes=self._holder.storage.memory_bytes,
            spilled_bytes=self._holder.storage.spilled_bytes,
            peak_bytes=0 if order.method == ITERATE else host.peak_resident_bytes(),
        )
        self._outbox.send(pb.ToMaster(result=result), values.encode(list(subtrees.values())))


def _sendable(text: str) -> str:
    return text[:_MAX_TEXT].encode(errors="backslashreplace").decode()
