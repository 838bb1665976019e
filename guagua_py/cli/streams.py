"""A command's standard streams may be closed, full, or a pipe that nobody reads any more.

Progress and notices are then dropped, and the work goes on. A result that cannot be printed is an error.
"""

import io
import os
import sys

TYPE_CHECKING = False  # importing `typing` would delay the answer to Ctrl-C
if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDIN, _STDOUT, _STDERR = range(3)


def open_standard_streams() -> None:
    """Replace Python's streams by ones that fail as this module says."""
    for descriptor in (_STDIN, _STDOUT, _STDERR):
        try:
            os.fstat(descriptor)
        except OSError:
            # The next file to be opened would get this number, and with it whatever is printed.
            placeholder = os.open(os.devnull, os.O_RDONLY)
            os.set_inheritable(placeholder, True)
    sys.stdout = _text_stream(_StandardFile(_STDOUT, holds_result=True), sys.stdout)
    sys.stderr = _text_stream(_StandardFile(_STDERR, holds_result=False), sys.stderr)


def go_on_without_stdout() -> None:
    """Drop what cannot be printed, in a command whose result is its output folder."""
    sys.stdout = _text_stream(_StandardFile(_STDOUT, holds_result=False), sys.stdout)


class _StandardFile(io.FileIO):
    def __init__(self, descriptor: int, holds_result: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._holds_result = holds_result

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if not self._holds_result:
                return memoryview(data).nbytes
            self._holds_result = False  # Python flushes the stream once more when it exits
            error.filename = "standard output"
            raise


def _text_stream(file: _StandardFile, replaced: object) -> io.TextIOWrapper:
    """Wrap a file as Python has wrapped the stream that it replaces, which is None if that was closed."""
    is_unbuffered = getattr(replaced, "write_through", False)
    return io.TextIOWrapper(
        io.BufferedWriter(file),
        encoding=getattr(replaced, "encoding", None),
        errors="backslashreplace",
        line_buffering=is_unbuffered or getattr(replaced, "line_buffering", True),
    )
