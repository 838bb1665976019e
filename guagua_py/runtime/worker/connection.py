"""A worker: dials the master, again whenever the line breaks, until the job ends."""

import logging
import os
import signal
import socket
import time
from pathlib import Path

import grpc

from guagua_py.errors import JobError
from guagua_py.runtime.protocol import guagua_pb2 as pb
from guagua_py.runtime.protocol import wire
from guagua_py.runtime.protocol.join_file import JoinFile
from guagua_py.runtime.worker.commands import CommandRunner

_DIAL_S = 3.0

log = logging.getLogger(__name__)


def run_worker(join_file: Path, threads: int | None, timeout_s: float) -> pb.Stop:
    """Returns the master's last word. A shard may still be computing then. SIGTERM drains."""
    orders, ticket = CommandRunner(threads), None
    ours = logging.getLogger("guagua_py")
    ours.setLevel(logging.INFO)
    ours.addHandler(orders)
    at_once = signal.getsignal(signal.SIGTERM)

    def drain(*_: object) -> None:
        signal.signal(signal.SIGTERM, at_once)
        orders.drain()

    while True:
        ticket, channel = _dial(join_file, ticket, timeout_s)
        signal.signal(signal.SIGTERM, drain)
        with channel:
            if (stop := _work(ticket, channel, orders)) is not None:
                return stop
        signal.signal(signal.SIGTERM, at_once)
        if orders.is_draining:
            return pb.Stop(drained=True)
        log.info(f"lost the master at {ticket.address}; keeping the rows, and dialling again")
        time.sleep(0.05)


def _work(ticket: JoinFile, channel: grpc.Channel, orders: CommandRunner) -> pb.Stop | None:
    outbox = orders.connect(pb.Hello(host=socket.gethostname(), pid=os.getpid()))
    metadata = (("authorization", f"Bearer {ticket.token}"), ("guagua-protocol", wire.PROTOCOL))
    join: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(
        f"/{wire.SERVICE}/{wire.METHOD}"
    )
    frames = join(outbox.frames(), metadata=metadata)
    try:
        for frame in frames:
            if (message := wire.parse(pb.ToWorker, frame)).HasField("stop"):
                return message.stop
            orders.take(message, wire.read_payload(message, frames))
    except grpc.RpcError as error:
        if error.code() in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.FAILED_PRECONDITION):
            raise JobError(f"the master at {ticket.address} refused this worker: {error.details()}") from None
    except ValueError:
        pass  # the stream ended within a message
    finally:
        outbox.close()
    return None


def _dial(join_file: Path, earlier: JoinFile | None, timeout_s: float) -> tuple[JoinFile, grpc.Channel]:
    """A scheduler may start workers first, so the file may be absent or left from an earlier master."""
    began, told = time.monotonic(), False
    while True:
        problem = f"there is no join file at {join_file}"
        if ticket := JoinFile.read(join_file) or earlier:
            if earlier and ticket.token != earlier.token:
                raise JobError(f"lost the master at {earlier.address}, and {join_file} is now another job's")
            channel = open_channel(ticket)
            connected = grpc.channel_ready_future(channel)
            try:
                connected.result(timeout=min(timeout_s, _DIAL_S))
            except grpc.FutureTimeoutError:
                connected.cancel()
                channel.close()
                problem = f"the master of {join_file} does not answer at {ticket.address}"
            else:
                return ticket, channel
        waited_s = time.monotonic() - began
        if waited_s >= timeout_s:
            advice = (
                "guagua master --resume"
                if earlier
                else "guagua master, with --listen HOST:PORT if it is on another host"
            )
            raise JobError(f"{problem}; start {advice}")
        if waited_s > 2 and not told:
            log.warning(f"{problem}; trying for {timeout_s:.0f} s")
            told = True
        time.sleep(0.01 if waited_s < 2 else 0.25)


def open_channel(ticket: JoinFile) -> grpc.Channel:
    options = wire.channel_options(ticket.timeout_s)
    if ticket.address.startswith("unix:"):
        return grpc.insecure_channel(ticket.address, options)
    credentials = grpc.ssl_channel_credentials(str(ticket.certificate).encode())
    return grpc.secure_channel(
        ticket.address, credentials, [*options, ("grpc.ssl_target_name_override", ticket.name)]
    )
