"""Messages of any size as bounded gRPC frames, and the options that both ends use."""

from collections.abc import Iterator, Sequence
from queue import SimpleQueue
from typing import Generic, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from guagua_py.arrays import Array, aligned_empty
from guagua_py.runtime.protocol.guagua_pb2 import ToMaster, ToWorker

SERVICE, METHOD, PROTOCOL = "guagua.v1.Master", "Join", "2"
CHUNK_BYTES = 1 << 20
# In either direction, such a frame is these bytes and the chunk; protobuf would copy that five times.
_FULL_CHUNK_START = ToMaster(chunk=bytes(CHUNK_BYTES)).SerializeToString()[:-CHUNK_BYTES]

Options = list[tuple[str, int]]
Frame = TypeVar("Frame", ToMaster, ToWorker)
Payload = Sequence[memoryview]


def server_options(timeout_s: float) -> Options:
    return [
        *_common_options(timeout_s),
        ("grpc.http2.min_ping_interval_without_data_ms", int(timeout_s * 100)),
        ("grpc.so_reuseport", 0),  # else two masters can share a port
    ]


def channel_options(timeout_s: float) -> Options:
    return [
        *_common_options(timeout_s),
        ("grpc.enable_http_proxy", 0),  # else http_proxy applies even to loopback
        ("grpc.enable_retries", 0),  # else sent frames are kept for a replay
        ("grpc.use_local_subchannel_pool", 1),  # else a new channel inherits the last one's back-off
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 200),
    ]


def _common_options(timeout_s: float) -> Options:
    """gRPC's own threads answer pings, so a long compute is not taken for a hung peer."""
    between_ms = int(timeout_s * 1000 / 3)
    return [
        ("grpc.max_receive_message_length", 4 * CHUNK_BYTES),
        ("grpc.keepalive_time_ms", between_ms),
        ("grpc.keepalive_timeout_ms", 2 * between_ms),
        ("grpc.http2.ping_timeout_ms", 2 * between_ms),
        ("grpc.http2.max_pings_without_data", 0),
    ]


class Outbox(Generic[Frame]):
    """Any thread puts messages in; gRPC iterates over their frames."""

    def __init__(self) -> None:
        self._messages: SimpleQueue[tuple[Frame, Payload] | None] = SimpleQueue()

    def send(self, message: Frame, payload: Payload = ()) -> None:
        self._messages.put((message, payload))

    def close(self) -> None:
        self._messages.put(None)

    def frames(self) -> Iterator[bytes]:
        while item := self._messages.get():
            message, payload = item
            chunks = _chunks(payload)
            message.payload_bytes = sum(map(len, payload))
            message.chunk = b"".join(next(chunks, ()))
            yield message.SerializeToString()
            yield from map(_chunk_frame, chunks)
            del item, payload


def parse(kind: type[Frame], frame: bytes) -> Frame:
    try:
        return kind.FromString(frame)
    except DecodeError as error:
        raise ValueError(str(error)) from None


def read_payload(first: Frame, following: Iterator[bytes]) -> Array:
    """Raises ValueError where the frames do not add up to the announced size."""
    payload = aligned_empty((first.payload_bytes,), np.uint8)
    view, chunk = payload.data, memoryview(first.chunk)
    while len(chunk) < len(view):
        view[: len(chunk)] = chunk
        view = view[len(chunk) :]
        frame, start = next(following, None), _FULL_CHUNK_START
        if frame and len(frame) == len(start) + CHUNK_BYTES and frame.startswith(start):
            chunk = memoryview(frame)[len(start) :]
        elif frame is None or (message := parse(type(first), frame)).WhichOneof("body"):
            raise ValueError("a message ended early")
        else:
            chunk = memoryview(message.chunk)
    view[:] = chunk
    return payload


def _chunk_frame(pieces: list[memoryview]) -> bytes:
    if sum(map(len, pieces)) == CHUNK_BYTES:
        return b"".join([_FULL_CHUNK_START, *pieces])
    return ToMaster(chunk=b"".join(pieces)).SerializeToString()


def _chunks(payload: Payload) -> Iterator[list[memoryview]]:
    waiting: list[memoryview] = []
    room = CHUNK_BYTES
    for piece in payload:
        while len(piece) >= room:
            yield [*waiting, piece[:room]]
            waiting, piece, room = [], piece[room:], CHUNK_BYTES
        waiting.append(piece)
        room -= len(piece)
    if room < CHUNK_BYTES:
        yield waiting
