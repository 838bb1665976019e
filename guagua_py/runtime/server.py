"""The master's end of gRPC: admits workers, and turns their streams into one queue of messages."""

import hmac
import itertools
import logging
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import grpc

from guagua_py.data import values
from guagua_py.errors import ConfigError, GuaguaError
from guagua_py.runtime import access, wire
from guagua_py.runtime.guagua_pb2 import Stop, ToMaster, ToWorker
from guagua_py.runtime.guagua_pb2_grpc import add_MasterServicer_to_server
from guagua_py.runtime.rounds import are_effects

MAX_WORKERS = 4096
_LARGE_MESSAGES_AT_ONCE = 2
_MAX_SOCKET_PATH_BYTES = 100

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Received:
    worker: int
    message: ToMaster
    value: Any


@dataclass(frozen=True)
class Disconnected:
    worker: int
    reason: str


class Server:
    def __init__(self, listen: str | None, private_dir: Path) -> None:
        """Without `listen`, it takes a Unix socket in `private_dir`. Any TCP address gets TLS."""
        self.inbox: SimpleQueue[Received | Disconnected | GuaguaError] = SimpleQueue()
        self._outboxes: dict[int, wire.Outbox[ToWorker]] = {}
        self._numbers = itertools.count()
        self._room = threading.Semaphore(_LARGE_MESSAGES_AT_ONCE)
        self._closed = False
        self._grpc = grpc.server(ThreadPoolExecutor(MAX_WORKERS, "guagua-send"), options=wire.SERVER_OPTIONS)
        add_MasterServicer_to_server(self, self._grpc)  # type: ignore[no-untyped-call]
        socket_path = private_dir / "socket"
        if listen is None and len(os.fsencode(socket_path)) <= _MAX_SOCKET_PATH_BYTES:
            self._grpc.add_insecure_port(f"unix:{socket_path}")
            self.ticket = access.Ticket(f"unix:{socket_path}", access.new_token(), None)
        else:
            self.ticket = self._listen_with_tls(listen or "127.0.0.1:0")
        self._grpc.start()

    def send(self, worker: int, message: ToWorker, payload: wire.Payload = ()) -> None:
        if outbox := self._outboxes.get(worker):
            outbox.send(message, payload)

    def done_with(self, received: Received) -> None:
        """Lets the next large message in. Until then, flow control holds it at its worker."""
        if _is_large(received.message):
            self._room.release()

    def close(self, error: str) -> None:
        self._closed = True
        self._room.release(MAX_WORKERS)
        for outbox in list(self._outboxes.values()):
            outbox.send(ToWorker(stop=Stop(error=error[:10_000])))
            outbox.close()
        self._grpc.stop(grace=1).wait()

    def Join(self, frames: Iterator[ToMaster], call: grpc.ServicerContext) -> Iterator[ToWorker]:
        self._admit(call)
        worker = next(self._numbers)
        outbox = self._outboxes[worker] = wire.Outbox()
        threading.Thread(
            target=self._receive, args=(worker, frames), name="guagua-receive", daemon=True
        ).start()
        return outbox.frames()

    def _listen_with_tls(self, listen: str) -> access.Ticket:
        host, _, port = listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 1 << 16):
            raise ConfigError(
                f"--listen {listen}: write HOST:PORT, such as 0.0.0.0:7000; port 0 takes a free one"
            )
        key, certificate = access.new_certificate()
        try:
            bound = self._grpc.add_secure_port(listen, grpc.ssl_server_credentials([(key, certificate)]))
        except RuntimeError:
            raise ConfigError(
                f"cannot listen on {listen}: the port is taken, or the address is not this host's"
            ) from None
        reachable = socket.gethostname() if host in ("0.0.0.0", "[::]") else host
        return access.Ticket(f"{reachable}:{bound}", access.new_token(), certificate.decode())

    def _admit(self, call: grpc.ServicerContext) -> None:
        metadata = {key: str(value) for key, value in call.invocation_metadata()}
        if not hmac.compare_digest(
            metadata.get("authorization", "").encode(), f"Bearer {self.ticket.token}".encode()
        ):
            log.info(f"refused a caller without this job's token: {call.peer()}")
            call.abort(
                grpc.StatusCode.UNAUTHENTICATED, "the token is not this job's; use its current join file"
            )
        if metadata.get("guagua-protocol") != wire.PROTOCOL:
            call.abort(
                grpc.StatusCode.FAILED_PRECONDITION,
                "its protocol differs; use the same guagua-py on every host",
            )
        if self._closed:
            call.abort(grpc.StatusCode.FAILED_PRECONDITION, "the job has ended")

    def _receive(self, worker: int, frames: Iterator[ToMaster]) -> None:
        reason = "its connection closed"
        try:
            with suppress(grpc.RpcError):
                for message in frames:
                    self.inbox.put(Received(worker, message, self._read_value(message, frames)))
        except (ValueError, MemoryError) as error:
            reason = f"its message could not be read: {error}"
        finally:
            self._outboxes.pop(worker).close()
            self.inbox.put(Disconnected(worker, reason))

    def _read_value(self, message: ToMaster, frames: Iterator[ToMaster]) -> Any:
        if _is_large(message):
            self._room.acquire()
        try:
            value = values.decode(wire.read_payload(message, frames)) if message.payload_bytes else None
            if message.HasField("result") and not _fits(value, len(message.result.spans)):
                raise ValueError("a result does not match its spans")
        except BaseException:
            if _is_large(message):
                self._room.release()
            raise
        return value


def _fits(parts: Any, spans: int) -> bool:
    return (
        isinstance(parts, list)
        and len(parts) == spans
        and all(isinstance(part, list) and len(part) == 2 and are_effects(part[1]) for part in parts)
    )


def _is_large(message: ToMaster) -> bool:
    return message.payload_bytes > wire.CHUNK_BYTES
