"""Sends the package's log into an output folder's logs/master.log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from guagua_py.runtime.output.folder import OutputFolder


@contextmanager
def logging_to(output: OutputFolder) -> Iterator[None]:
    ours, handler = logging.getLogger("guagua_py"), _FolderHandler(output)
    level = ours.level
    ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    try:
        yield
    finally:
        ours.removeHandler(handler)
        ours.setLevel(level)


class _FolderHandler(logging.Handler):
    def __init__(self, output: OutputFolder) -> None:
        super().__init__()
        self._output = output

    def emit(self, record: logging.LogRecord) -> None:
        self._output.log("master", record.getMessage())
        if record.levelno >= logging.WARNING and logging.lastResort and self._is_alone():
            logging.lastResort.handle(record)

    def _is_alone(self) -> bool:
        """Being a handler at all must not hide warnings from a script that set up no logging."""
        return logging.getLogger("guagua_py").handlers == [self] and not logging.getLogger().handlers
