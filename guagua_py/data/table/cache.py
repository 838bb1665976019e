"""The cache is a host's folder of parsed shards. It is private and bounded, and never fails a job."""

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
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash

from guagua_py.arrays import aligned_empty
from guagua_py.config.job import CacheSettings
from guagua_py.serialization import values

_OWN_FILE = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")
_WORD_BYTES = 8
_ABANDONED_AFTER_S = 3600
_KEPT_FREE_SHARE = 0.1
_KEPT_FREE_BYTES = 20 << 30
_SHARE_LEFT_AFTER_EVICTION = 0.9
_WORKERS_ON_A_HOST = 64

log = logging.getLogger(__name__)


class CacheMiss(Exception):
    """An entry is absent, cut short or altered."""


class _CacheFile(NamedTuple):
    last_used_s: float
    size: int
    path: str


class ShardCache:
    """An entry is plain values, each after its size and a checksum that also covers the key and its place."""

    def __init__(self, settings: CacheSettings) -> None:
        self._settings = settings
        self._job_began_s = time.time()
        self._is_full = False
        self._bytes_until_eviction = 0.0

    def read(self, key: str) -> Iterator[Any]:
        """Yield an entry's values. Trust them only once the last has come without a `CacheMiss`."""
        if not self._folder:
            raise CacheMiss
        try:
            with open(self._folder / key, "rb") as file:
                os.utime(file.fileno())  # eviction goes by this time
                yield from _read_values(file, key)
        except OSError:
            raise CacheMiss from None

    def write(self, key: str, items: Iterable[Any], size: int, is_still_valid: Callable[[], bool]) -> None:
        """Keep the items, which take about `size` bytes, if there is room and they are still valid then."""
        folder = self._folder
        if not folder or self._is_full or size > self._settings.limit:
            return
        try:
            if _would_fill_the_disk(folder, size):
                self._give_up(folder, "its disk is nearly full")
                return
            descriptor, temporary = tempfile.mkstemp(".partial", f"{key}.", folder)
            try:
                with open(descriptor, "wb") as file:
                    _write_values(file, key, items)
                    self._bytes_until_eviction -= file.tell()
                fits = self._bytes_until_eviction > 0 or self._evict(folder)
                if fits and is_still_valid():
                    os.replace(temporary, folder / key)
            finally:
                Path(temporary).unlink(missing_ok=True)
        except FileNotFoundError:
            pass  # the user or another job has cleared the folder
        except OSError as error:
            self._give_up(folder, error.strerror)

    @cached_property
    def _folder(self) -> Path | None:
        """The folder is made on first use. It is None where it cannot be used."""
        cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        parent = self._settings.dir or Path(cache_home, "guagua-py")
        folder = Path(parent, f"shards-{os.getuid()}")
        if not folder.is_absolute():  # this user has no home
            return None
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if _is_private(folder):
                self._evict(folder)  # the limit may have been lowered
                return folder
            self._give_up(folder, "it is a link, or other users can reach it")
        except OSError as error:
            self._give_up(folder, error.strerror)
        return None

    def _evict(self, folder: Path) -> bool:
        """Remove the least recently used entries, and return whether the rest are within the limit.

        This job's own entries stay, because it would only push itself out.
        """
        files = _cache_files(folder)
        limit = self._settings.limit
        total = sum(file.size for file in files)
        goal = limit if total <= limit else limit * _SHARE_LEFT_AFTER_EVICTION
        for file in sorted(files):
            is_abandoned = (
                file.path.endswith(".partial") and file.last_used_s < time.time() - _ABANDONED_AFTER_S
            )
            is_from_earlier_job = file.last_used_s < self._job_began_s
            if is_abandoned or (total > goal and is_from_earlier_job):
                Path(file.path).unlink(missing_ok=True)
                total -= file.size
        # Other workers write here too, so each takes only its share of the room before it looks again.
        self._bytes_until_eviction = (limit - total) / _WORKERS_ON_A_HOST
        if total > limit:
            self._is_full = True
            log.info("the cache is full, so further shards are left out of it; see cache.limit")
        return total <= limit

    def _give_up(self, folder: Path, reason: str | None) -> None:
        self._is_full = True
        level = logging.WARNING if self._settings.dir else logging.INFO
        log.log(
            level,
            f"parsed shards are not kept in {folder}: {reason}; change cache.dir, or set cache.enabled=false",
        )


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    others_permissions = status.st_mode & 0o077
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not others_permissions


def _would_fill_the_disk(folder: Path, size: int) -> bool:
    disk = shutil.disk_usage(folder)
    if not disk.total:  # some file systems do not tell
        return False
    kept_free_bytes = min(disk.total * _KEPT_FREE_SHARE, _KEPT_FREE_BYTES)
    return disk.free - size < kept_free_bytes


def _cache_files(folder: Path) -> list[_CacheFile]:
    files = []
    for entry in os.scandir(folder):
        if _OWN_FILE.fullmatch(entry.name):
            with suppress(FileNotFoundError):
                status = entry.stat()
                size = max(status.st_size, status.st_blocks * 512)
                files.append(_CacheFile(status.st_mtime, size, entry.path))
    return files


def _read_values(file: BufferedReader, key: str) -> Iterator[Any]:
    file_size = os.fstat(file.fileno()).st_size
    checksum = _first_checksum(key)
    while True:
        size_field = file.read(_WORD_BYTES)
        size = int.from_bytes(size_field, "little")
        if not size:
            break
        expected_checksum = file.read(_WORD_BYTES)
        if size > file_size - file.tell():
            raise CacheMiss
        payload = aligned_empty((size,), np.uint8)
        file.readinto(payload.data)
        checksum = _checksum(checksum, [payload.data])
        if checksum != expected_checksum:
            raise CacheMiss
        yield values.decode(payload)
    # A whole entry ends with a size of zero, and the last checksum again.
    if len(size_field) < _WORD_BYTES or file.read() != checksum:
        raise CacheMiss


def _write_values(file: BinaryIO, key: str, items: Iterable[Any]) -> None:
    checksum = _first_checksum(key)
    for item in items:
        pieces = values.encode(item)
        checksum = _checksum(checksum, pieces)
        size = sum(map(len, pieces))
        file.writelines([size.to_bytes(_WORD_BYTES, "little"), checksum, *pieces])
    file.write(bytes(_WORD_BYTES) + checksum)


def _first_checksum(key: str) -> bytes:
    return xxhash.xxh3_64_digest(key.encode())


def _checksum(previous: bytes, pieces: Iterable[memoryview]) -> bytes:
    digest = xxhash.xxh3_64(previous)
    for piece in pieces:
        digest.update(piece)
    return digest.digest()
