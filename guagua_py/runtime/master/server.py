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
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server

from guagua_py import host
from guagua_py.errors import ConfigError, GuaguaError
from guagua_py.runtime.protocol import wire
from guagua_py.runtime.protocol.certificates import Credentials, new_credentials
from guagua_py.runtime.protocol.guagua_pb2 import Stop, ToMaster, ToWorker
from guagua_py.runtime.protocol.join_file import Identity, JoinFile
from guagua_py.runtime.protocol.rounds import are_effects
from guagua_py.serialization import values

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
    def __init__(
        self,
        earlier: Identity,
        listen: str | None,
        credentials: Credentials | None,
        private_dir: Path,
        timeout_s: float,
    ) -> None:
        """Without an address, now or earlier, it takes a Unix socket. Any TCP address gets TLS."""
        self.inbox: SimpleQueue[Received | Disconnected | GuaguaError] = SimpleQueue()
        self._outboxes: dict[int, wire.Outbox[ToWorker]] = {}
        self._room = threading.Semaphore(_LARGE_MESSAGES_AT_ONCE)
        self._largest_bytes = host.memory_bytes()
        self._closed = False
        self._grpc = grpc.server(
            ThreadPoolExecutor(MAX_WORKERS, "guagua-send"), options=wire.server_options(timeout_s)
        )
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            wire.METHOD: grpc.stream_stream_rpc_method_handler(self._join)
        }
        self._grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(wire.SERVICE, methods)])
        self._health = health.HealthServicer()
        self._health.set(wire.SERVICE, HealthCheckResponse.SERVING)
        add_HealthServicer_to_server(self._health, self._grpc)
        if earlier.listen and listen in (None, f"{earlier.listen.rpartition(':')[0]}:0"):
            listen = earlier.listen
        socket_path = private_dir / "socket"
        if listen is None and len(os.fsencode(socket_path)) <= _MAX_SOCKET_PATH_BYTES:
            self._grpc.add_insecure_port(f"unix:{socket_path}")
            self.identity = Identity(earlier.token)
            self.ticket = JoinFile(f"unix:{socket_path}", earlier.token, None, timeout_s=timeout_s)
        else:
            # The user's own key stays in the user's own file.
            made = None if credentials else earlier.credentials or new_credentials()
            used = credentials or made
            assert used
            name, port = self._listen_with_tls(listen or "127.0.0.1:0", used)
            self.identity = Identity(earlier.token, f"{name}:{port}", made)
            reachable = socket.gethostname() if name in ("0.0.0.0", "[::]") else name
            self.ticket = JoinFile(f"{reachable}:{port}", earlier.token, used.trusted, used.name, timeout_s)

    def start(self, first_worker: int) -> None:
        self._numbers = itertools.count(first_worker)
        self._grpc.start()

    def send(self, worker: int, message: ToWorker, payload: wire.Payload = ()) -> None:
        if outbox := self._outboxes.get(worker):
            outbox.send(message, payload)

    def done_with(self, received: Received) -> None:
        """Lets the next large message in. Until then, flow control holds it at its worker."""
        if _is_large(received.message):
            self._room.release()

    def dismiss(self, worker: int, stop: Stop | None) -> None:
        """Without a `stop`, the worker dials again."""
        if outbox := self._outboxes.get(worker):
            if stop is not None:
                outbox.send(ToWorker(stop=stop))
            outbox.close()

    def close(self, error: str | None) -> None:
        """With None, the workers wait for another master."""
        self._closed = True
        self._health.enter_graceful_shutdown()
        self._room.release(MAX_WORKERS)
        for worker in list(self._outboxes):
            self.dismiss(worker, None if error is None else Stop(error=error[:10_000]))
        self._grpc.stop(grace=1).wait()

    def _join(self, frames: Iterator[bytes], call: grpc.ServicerContext) -> Iterator[bytes]:
        self._admit(call)
        worker = next(self._numbers)
        outbox = self._outboxes[worker] = wire.Outbox()
        threading.Thread(
            target=self._receive, args=(worker, frames), name="guagua-receive", daemon=True
        ).start()
        return outbox.frames()

    def _listen_with_tls(self, listen: str, credentials: Credentials) -> tuple[str, int]:
        name, _, port = listen.rpartition(":")
        if not (name and port.isdecimal() and int(port) < 1 << 16):
            raise ConfigError(
                f"--listen {listen}: write HOST:PORT, such as 0.0.0.0:7000; port 0 takes a free one"
            )
        pair = credentials.key.encode(), credentials.certificate.encode()
        try:
            return name, self._grpc.add_secure_port(listen, grpc.ssl_server_credentials([pair]))
        except RuntimeError:
            raise ConfigError(
                f"cannot listen on {listen}: the port is taken, or the address is not this host's"
            ) from None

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
            call.abort(grpc.StatusCode.UNAVAILABLE, "the master is ending")

    def _receive(self, worker: int, frames: Iterator[bytes]) -> None:
        reason = "it died, hung or was cut off"
        try:
            with suppress(grpc.RpcError):
                for frame in frames:
                    message = wire.parse(ToMaster, frame)
                    self.inbox.put(Received(worker, message, self._read_value(message, frames)))
        except (ValueError, MemoryError) as error:
            reason = f"its message could not be read: {error}"
        finally:
            self._outboxes.pop(worker).close()
            self.inbox.put(Disconnected(worker, reason))

    def _read_value(self, message: ToMaster, frames: Iterator[bytes]) -> Any:
        if message.payload_bytes > self._largest_bytes:
            raise ValueError(f"its {message.payload_bytes:,} bytes are more than this host's memory")
        if _is_large(message):
            self._room.acquire()
        try:
            value = values.decode(wire.read_payload(message, frames)) if message.payload_bytes else None
            if message.HasField("result") and not _fits(value, len(message.result.spans)):
                raise ValueError("a result does not match its spans")
            if message.HasField("hello") and not isinstance(value, list | None):
                raise ValueError("its shared values are not a list")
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
