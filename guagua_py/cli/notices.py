"""This module prints the package's log on standard error, where each warning becomes a note."""

import logging

from guagua_py.errors import LOUD


def as_note(notice: str) -> str:
    return notice if notice.startswith(LOUD) else f"note: {notice}"


class _NoticeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        return as_note(message) if record.levelno >= logging.WARNING else message


def show_logs(handler: logging.Handler | None = None, level: int = logging.WARNING) -> None:
    handler = handler or logging.StreamHandler()
    handler.setLevel(level)
    handler.setFormatter(_NoticeFormatter())
    logging.getLogger("guagua_py").addHandler(handler)


def hide_logs() -> None:
    """Keep Python from printing warnings by itself, as it does while there is no handler."""
    logging.getLogger("guagua_py").addHandler(logging.NullHandler())
