"""A host's folder of parsed shards: private to its user, bounded, and never a reason for a job to fail."""

import logging
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from guagua_py.arrays import aligned_empty
from guagua_py.config.job import CacheSettings
from guagua_py.serialization import values

_OWN_FILE = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")
_WORD_BYTES = 8
_ABANDONED_AFTER_S = 3600
_KEPT_FREE_SHARE, _KEPT_FREE_BYTES = 0.1, 20 << 30
_TRIMMED_TO = 0.9
_WORKERS_ON_A_HOST = 64

log = logging.getLogger(__name__)


class Damaged(Exception):
    """An entry is absent, cut short or altered."""


class ShardCache:
    """An entry is plain values, each after its size and a checksum that also covers the key and its place."""

    def __init__(self, settings: CacheSettings) -> None:
        self._settings, self._job_began = settings, time.time()
        self._is_full = False
        self._bytes_until_trimming = 0.0

    def read(self, key: str) -> Iterator[Any]:
        """The entry's values. Trust them only once the last has come without `Damaged`."""
        if not self._folder:
            raise Damaged
        try:
            with open(self._folder / key, "rb") as file:
                os.utime(file.fileno())
                end, checksum = os.fstat(file.fileno()).st_size, _first_checksum(key)
                while size := int.from_bytes(header := file.read(_WORD_BYTES), "little"):
                    expected = file.read(_WORD_BYTES)
                    if size > end - file.tell():
                        raise Damaged
                    file.readinto((payload := aligned_empty((size,), np.uint8)).data)
                    if (checksum := _checksum(checksum, [payload.data])) != expected:
                        raise Damaged
                    yield values.decode(payload)
                if len(header) < _WORD_BYTES or file.read() != checksum:
                    raise Damaged
        except OSError:
            raise Damaged from None

    def write(self, key: str, items: Iterable[Any], size: int, is_still_right: Callable[[], bool]) -> None:
        """`size` is about what the items take."""
        if not self._folder or self._is_full or size > self._settings.limit:
            return
        try:
            disk = shutil.disk_usage(self._folder)
            if disk.total and disk.free - size < min(disk.total * _KEPT_FREE_SHARE, _KEPT_FREE_BYTES):
                raise OSError(0, "its disk is nearly full")
            descriptor, partial = tempfile.mkstemp(".partial", f"{key}.", self._folder)
            try:
                with open(descriptor, "wb") as file:
                    _write_values(file, key, items)
                    self._bytes_until_trimming -= file.tell()
                if (self._bytes_until_trimming > 0 or self._make_room(self._folder)) and is_still_right():
                    os.replace(partial, self._folder / key)
            finally:
                Path(partial).unlink(missing_ok=True)
        except FileNotFoundError:
            pass  # the user or another job has cleared it
        except OSError as error:
            self._give_up(self._folder, error.strerror)

    @cached_property
    def _folder(self) -> Path | None:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "guagua-py")
        folder = Path(self._settings.dir or usual, f"shards-{os.getuid()}")
        if not folder.is_absolute():  # this user has no home
            return None
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            found = folder.lstat()
            if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
                self._make_room(folder)  # the limit may have been lowered
                return folder
            self._give_up(folder, "it is a link, or other users can reach it")
        except OSError as error:
            self._give_up(folder, error.strerror)
        return None

    def _make_room(self, folder: Path) -> bool:
        """Removes the entries used longest ago, but not this job's: it would only push itself out."""
        files = []
        for entry in os.scandir(folder):
            if _OWN_FILE.fullmatch(entry.name):
                with suppress(FileNotFoundError):
                    found = entry.stat()
                    files.append((found.st_mtime, max(found.st_size, found.st_blocks * 512), entry.path))
        limit, total = self._settings.limit, sum(size for _, size, _ in files)
        goal = limit if total <= limit else limit * _TRIMMED_TO
        for used, size, path in sorted(files):
            is_abandoned = path.endswith(".partial") and used < time.time() - _ABANDONED_AFTER_S
            if is_abandoned or (total > goal and used < self._job_began):
                Path(path).unlink(missing_ok=True)
                total -= size
        self._bytes_until_trimming = (limit - total) / _WORKERS_ON_A_HOST
        if total > limit:
            self._is_full = True
            log.info("the cache is full, so further shards are left out of it; see cache.limit")
        return total <= limit

    def _give_up(self, folder: Path, why: str | None) -> None:
        self._is_full = True
        log.log(
            logging.WARNING if self._settings.dir else logging.INFO,
            f"parsed shards are not kept in {folder}: {why}; change cache.dir, or set cache.enabled=false",
        )


def _write_values(file: BinaryIO, key: str, items: Iterable[Any]) -> None:
    checksum = _first_checksum(key)
    for item in items:
        pieces = values.encode(item)
        checksum = _checksum(checksum, pieces)
        file.writelines([sum(map(len, pieces)).to_bytes(_WORD_BYTES, "little"), checksum, *pieces])
    file.write(bytes(_WORD_BYTES) + checksum)


def _first_checksum(key: str) -> bytes:
    return xxhash.xxh3_64_digest(key.encode())


def _checksum(previous: bytes, pieces: Iterable[memoryview]) -> bytes:
    digest = xxhash.xxh3_64(previous)
    for piece in pieces:
        digest.update(piece)
    return digest.digest()
