"""Runs the `guagua` command in the test's process, and then undoes what the command changed in it."""

import gc
import logging
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir, contextmanager
from unittest import mock

from guagua_py.cli.main import main


def run_command(words, cwd=None, env=None, input=None):
    """Return the command's exit status and output, its child processes' included."""
    with ExitStack() as files:
        stdin, stdout, stderr = (files.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3))
        stdin.write(input or "")
        stdin.seek(0)
        with (
            chdir(cwd or "."),
            mock.patch.dict(os.environ, env or {}, clear=env is not None),
            mock.patch.object(tempfile, "tempdir", None),
            mock.patch.object(sys, "argv", ["guagua", *words]),
            mock.patch.object(sys, "path", list(sys.path)),
            _redirected("stdin", 0, stdin),
            _redirected("stdout", 1, stdout),
            _redirected("stderr", 2, stderr),
            _restoring_handlers_and_gc(),
        ):
            status = _exit_status()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(words, status, stdout.read(), stderr.read())


def _exit_status():
    try:
        main()
    except SystemExit as ended:
        return ended.code or 0
    return 0


@contextmanager
def _redirected(name, descriptor, file):
    """Replace both the descriptor, which children inherit, and Python's stream."""
    original = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    mode = "r" if name == "stdin" else "w"
    try:
        with (
            open(descriptor, mode, 1, errors="backslashreplace", closefd=False) as stream,
            mock.patch.object(sys, name, stream),
        ):
            yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


@contextmanager
def _restoring_handlers_and_gc():
    logger = logging.getLogger("guagua_py")
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    signal_handlers = {number: signal.getsignal(number) for number in numbers}
    try:
        with mock.patch.object(logger, "handlers", list(logger.handlers)):
            yield
    finally:
        for number, handler in signal_handlers.items():
            signal.signal(number, handler)
        gc.unfreeze()
