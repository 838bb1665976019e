"""This module prints the package's log on standard error, where each warning becomes a note."""

import logging


class _NoticeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "note: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


def show_logs(handler: logging.Handler | None = None, level: int = logging.WARNING) -> None:
    handler = handler or logging.StreamHandler()
    handler.setLevel(level)
    handler.setFormatter(_NoticeFormatter())
    logging.getLogger("guagua_py").addHandler(handler)


def hide_logs() -> None:
    """Keep Python from printing warnings by itself, as it does while there is no handler."""
    logging.getLogger("guagua_py").addHandler(logging.NullHandler())
