"""Holds Ctrl-C and SIGTERM back while the state is half changed, so that it can be checkpointed whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

_LONGEST_DELAY_S = 10.0


class Interrupts:
    """Does nothing off the main thread, which alone gets signals."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._handlers: dict[int, Any] = {}
        self._is_held = False
        self._reminder: threading.Timer | None = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *error: object) -> None:
        if self._reminder:
            self._reminder.cancel()
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._handle:
                signal.signal(number, handler)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
        if self._reminder and self.received:
            self._handle(self.received, None)

    def _handle(self, number: int, frame: Any) -> None:
        self.received = number
        if self._is_held and not self._reminder:
            self._reminder = threading.Timer(
                _LONGEST_DELAY_S, signal.pthread_kill, (threading.get_ident(), number)
            )
            self._reminder.start()
            return
        if self._reminder:
            self._reminder.cancel()
            self._reminder = None
        if not callable(handler := self._handlers[number]):
            raise SystemExit(128 + number)
        handler(number, frame)
