"""This module words what the operating system refuses, such as a file without permission or a full disk."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from guagua_py.errors import ConfigError, JobError, quoted

_REMEDIES = {
    errno.EACCES: "change its permissions, or run as a user who has them",
    errno.EDQUOT: "make room",
    errno.EMFILE: "raise the limit with ulimit -n",
    errno.ENAMETOOLONG: "use a shorter name",
    errno.ENOSPC: "make room",
}


@contextmanager
def system_errors_as_ours() -> Iterator[None]:
    """Turn what the operating system refuses in the block into a message. Each entry point ends in this."""
    try:
        yield
    except OSError as error:
        raise JobError(describe_system_error(error)) from error
    except UnicodeEncodeError as error:
        raise ConfigError(f"{quoted(error.object, 200)} is not {error.encoding} text; rename it") from error


def describe_system_error(error: OSError, name: str = "") -> str:
    """Say what was refused, why, and what helps. `name` serves if the error names no file."""
    reason = os.strerror(error.errno) if error.errno else str(error)
    if error.errno in _REMEDIES:
        reason += f"; {_REMEDIES[error.errno]}"
    if isinstance(error.filename, str | bytes | os.PathLike):
        name = os.fsdecode(error.filename)
    return f"{printable(name)}: {reason}" if name else reason


def printable(name: str) -> str:
    """Escape a file name's control characters, and its bytes that are not UTF-8."""
    if name.isprintable():
        return name
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
