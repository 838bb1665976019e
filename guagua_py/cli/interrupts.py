"""Ctrl-C, SIGTERM and SIGHUP end a command by an exception, so that it cleans up on its way out."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

INTERRUPTED = 130

_LONGEST_WAIT_FOR_IMPORT_S = 3.0
_RETRY_S = 0.02


class Interrupted(BaseException):
    """The signals raise this. Unlike KeyboardInterrupt, click and other libraries let it pass."""


def ending_signals() -> list[signal.Signals]:
    """Return the signals that end a command. Under nohup, SIGHUP is not one of them."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Let a signal interrupt the block, and then end the process with one word."""
    deadline_s: float | None = None

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal deadline_s
        deadline_s = deadline_s or time.monotonic() + _LONGEST_WAIT_FOR_IMPORT_S
        # A library that is being imported may swallow the exception, or report it as a broken install.
        if _is_importing(frame) and time.monotonic() < deadline_s:
            retry = threading.Timer(_RETRY_S, os.kill, (os.getpid(), number))
            retry.daemon = True
            retry.start()
            return
        _disregard_signals()  # a second Ctrl-C must not cut the clean-up short
        raise Interrupted

    try:
        try:
            for number in ending_signals():
                signal.signal(number, interrupt)
            yield
        finally:
            _disregard_signals()
    except Interrupted:
        print("interrupted", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _disregard_signals() -> None:
    for number in ending_signals():
        signal.signal(number, lambda *_: None)


def _is_importing(frame: FrameType | None) -> bool:
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib."):
            return True
        frame = frame.f_back
    return False
