"""Predictions go to stdout, one file or a folder of parts, and appear only once all are written."""

import os
import posixpath
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from guagua_py.config.job import Job
from guagua_py.data.files.job_files import input_files
from guagua_py.errors import ConfigError
from guagua_py.filenames import SUCCESS_FILE
from guagua_py.storage import Store, store_for
from guagua_py.storage.atomic import whole_file, writing


@contextmanager
def part_files_for(output: str, job: Job) -> Iterator[Path]:
    """Give a local folder for the shards' part files, and deliver them to `output` afterwards."""
    store = store_for(output)
    if output == "-" or store.is_pipe_or_device(output):
        with _staging(None) as staging:
            yield staging
            _stream(_parts_in(staging), output)
        return
    address = os.path.abspath(output) if store.is_local else output.rstrip("/")
    is_folder = _check_destination(store, address, output.endswith("/"), job)
    # Parts that are staged beside a local destination need no other disk, and move there without a copy.
    beside = Path(address if is_folder else posixpath.dirname(address)) if store.is_local else None
    with _staging(beside) as staging:
        yield staging
        parts = _parts_in(staging)
        if is_folder:
            for part in parts:
                _deliver(store, part, posixpath.join(address, part.name))
            store.write(posixpath.join(address, SUCCESS_FILE), b"")
        else:
            with whole_file(staging / "all.csv") as file:
                _join(parts, file)
            _deliver(store, staging / "all.csv", address)


def _check_destination(store: Store, address: str, wants_folder: bool, job: Job) -> bool:
    """Refuse to lose anything, and return whether the destination is a folder."""
    with writing(Path(address)):
        entry = store.info(address)
    if not entry:
        return wants_folder
    if wants_folder or entry.is_folder:
        if not entry.is_folder or store.children(address):
            raise ConfigError(f"-o {address} is not an empty folder; remove it, or name another")
        return True
    if any(store.same_file(address, file.uri) for file in input_files(job.input)):
        raise ConfigError(f"-o {address} is one of the input files; name another")
    return False


@contextmanager
def _staging(parent: Path | None) -> Iterator[Path]:
    with writing(parent or Path(tempfile.gettempdir())):
        if parent:
            os.makedirs(parent, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".guagua-parts-", dir=parent)
    with folder:
        yield Path(folder.name)


def _parts_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("part-*.csv"))


def _deliver(store: Store, file: Path, address: str) -> None:
    if store.is_local and not os.path.islink(address):  # a link may lead to another disk
        store.rename(str(file), address)
    else:
        store.write(address, file)


def _stream(parts: Sequence[Path], output: str) -> None:
    if output == "-":
        _join(parts, sys.stdout.buffer)
        return
    with open(output, "wb") as pipe:
        _join(parts, pipe)


def _join(parts: Sequence[Path], into: BinaryIO) -> None:
    """Write the parts one after another, under the first one's header."""
    if not parts:
        into.write(b"prediction\n")
    for number, part in enumerate(parts):
        with open(part, "rb") as file:
            header = file.readline()
            if number == 0:
                into.write(header)
            shutil.copyfileobj(file, into)
        part.unlink()
