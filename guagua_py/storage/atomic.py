"""Files that appear under their name only once they are complete."""

import errno
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from guagua_py.errors import JobError
from guagua_py.storage import remote


@contextmanager
def whole_file(target: Path) -> Iterator[BinaryIO]:
    scratch = target.with_name(f".{target.name}.{os.getpid()}.partial")
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(scratch, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)


def write_anywhere(address: str, content: bytes | Path) -> None:
    if remote.is_remote(address):
        remote.write(address, content)
        return
    with (
        whole_file(Path(address).resolve()) as file,
        io.BytesIO(content) if isinstance(content, bytes) else open(content, "rb") as source,
    ):
        shutil.copyfileobj(source, file)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = (
            "; make room, then go on with --resume" if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        )
        raise JobError(f"cannot write {path}: {error.strerror}{advice}") from None
