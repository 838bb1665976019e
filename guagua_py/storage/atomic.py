"""These helpers write local files so that they appear under their name only once they are complete."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from guagua_py.errors import JobError


@contextmanager
def whole_file(target: Path) -> Iterator[BinaryIO]:
    """Give a temporary file to write, and move it to `target` if the block ends without an error."""
    # The target's own name may be as long as a name can be.
    temporary = target.parent / f".{os.urandom(8).hex()}.partial"
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(temporary, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into a message that names `path`."""
    try:
        yield
    except OSError as error:
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = "; make room, then go on with --resume (in training) or try again" if is_disk_full else ""
        raise JobError(f"cannot write {path}: {error.strerror}{advice}") from None
