"""This module sends the package's log into an output folder's logs/master.log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from guagua_py.runtime.output.folder import OutputFolder

_package_log = logging.getLogger("guagua_py")


@contextmanager
def logging_to(output: OutputFolder) -> Iterator[None]:
    handler = _FolderHandler(output)
    earlier_level = _package_log.level
    _package_log.setLevel(logging.INFO)
    _package_log.addHandler(handler)
    try:
        yield
    finally:
        _package_log.removeHandler(handler)
        _package_log.setLevel(earlier_level)


class _FolderHandler(logging.Handler):
    def __init__(self, output: OutputFolder) -> None:
        super().__init__()
        self._output = output

    def emit(self, record: logging.LogRecord) -> None:
        self._output.log("master", record.getMessage())
        # Python prints warnings by itself only while there is no handler at all. A script that has set up
        # no logging must still see them.
        if record.levelno >= logging.WARNING and logging.lastResort and self._is_only_handler():
            logging.lastResort.handle(record)

    def _is_only_handler(self) -> bool:
        return _package_log.handlers == [self] and not logging.getLogger().handlers
