"""A worker sends its log to the master, because its own host may be gone before anyone reads it."""

import logging
from collections.abc import Callable

from guagua_py.runtime.protocol import guagua_pb2 as pb

_MAX_CHARACTERS = 100_000


class LogForwarder(logging.Handler):
    """This handler turns each log record into a message to the master."""

    def __init__(self, send: Callable[[pb.ToMaster], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        line = pb.WorkerLogLine(level=record.levelno, text=sendable_text(record.getMessage()))
        self._send(pb.ToMaster(log=line))


def sendable_text(text: str) -> str:
    """Return text that fits in one frame and is valid UTF-8, as protobuf demands."""
    return text[:_MAX_CHARACTERS].encode(errors="backslashreplace").decode()
