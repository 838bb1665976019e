"""How the command's processes end: on errors, on signals, and on the death of their launcher."""

import faulthandler
import logging
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import click

from guagua_py.errors import ConfigError, GuaguaError
from guagua_py.launch.processes import when_launcher_dies

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_LAST_WORDS_S = 30.0


class Interrupted(BaseException):
    """Unlike KeyboardInterrupt, click and other libraries let it pass."""


def interrupt_on_signals() -> None:
    def interrupt(*_: object) -> NoReturn:
        for number in _SIGNALS:  # a second Ctrl-C must not cut the clean-up short
            signal.signal(number, lambda *_: None)
        raise Interrupted

    for number in _SIGNALS:
        signal.signal(number, interrupt)


@contextmanager
def exit_status() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        error.show()
        if "extra argument" in error.message:
            click.echo("Each -i takes one path; put a glob in quotes.", err=True)
        sys.exit(error.exit_code)
    except GuaguaError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(WRONG_USAGE if isinstance(error, ConfigError) else FAILED)
    except Interrupted:
        click.echo("interrupted", err=True)
        sys.exit(INTERRUPTED)


class NoticeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("note: " if record.levelno >= logging.WARNING else "") + record.getMessage()


def show_logs(handler: logging.Handler | None = None, level: int = logging.WARNING) -> None:
    handler = handler or logging.StreamHandler()
    handler.setLevel(level)
    handler.setFormatter(NoticeFormatter())
    logging.getLogger("guagua_py").addHandler(handler)


@contextmanager
def attached_master(private_dir: Path) -> Iterator[None]:
    """An orphaned master unwinds like an interrupted one, and tidies up for its launcher."""
    main_thread, is_orphaned = threading.get_ident(), threading.Event()

    def orphaned() -> None:
        is_orphaned.set()
        signal.pthread_kill(main_thread, signal.SIGTERM)
        threading.Event().wait(_LAST_WORDS_S)  # a hook deep in native code cannot be interrupted
        shutil.rmtree(private_dir, ignore_errors=True)
        os._exit(INTERRUPTED)

    try:
        when_launcher_dies(orphaned)
        yield
    except Interrupted:
        sys.exit(INTERRUPTED)  # the launcher says so
    finally:
        if is_orphaned.is_set():
            shutil.rmtree(private_dir, ignore_errors=True)


@contextmanager
def worker_exit(attached: bool) -> Iterator[None]:
    """A worker has nothing to save, and its spill files have no names, so it waits for no thread."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    faulthandler.enable()  # a crash in native code shows where it was
    if attached:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        when_launcher_dies(lambda: os._exit(INTERRUPTED))
        logging.getLogger("guagua_py").addHandler(logging.NullHandler())
    else:
        show_logs(level=logging.INFO)
    status = 0
    try:
        with exit_status():
            yield
    except SystemExit as ended:
        status = ended.code if isinstance(ended.code, int) else FAILED
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
