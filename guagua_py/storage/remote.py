"""Remote files by URI. Every call has a deadline and bounded retries, and fails with one clear line."""

import io
import os
import re
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from guagua_py.errors import ConfigError, DataError, GuaguaError, JobError
from guagua_py.storage import hadoop_conf
from guagua_py.storage.store import COPY_BYTES, BlockLocation, Entry, ReadRange, Store

_FIRST_ANSWER_S, _ANSWER_S, _SLOWEST_BYTES_PER_S = 8.0, 60.0, 1 << 20
_PAUSES_S = (0.2, 1, 3, 8)
_READ_AHEAD_BYTES = 256 << 10

Answer = TypeVar("Answer")

_have_answered: set[str] = set()


def is_remote(uri: object) -> bool:
    return isinstance(uri, str) and "://" in uri and not uri.startswith("file://")


def canonical(uri: str) -> str:
    """With its NameNode, so that it means the same on a host with other settings."""
    return "".join(_parts(uri))


def info(uri: str) -> Entry | None:
    with suppress(FileNotFoundError):
        return _call("read", uri, lambda store, path: store.info(path))._replace(path=canonical(uri))
    return None


def children(uri: str) -> list[Entry]:
    with suppress(FileNotFoundError):
        found = _call("list", uri, lambda store, path: store.children(path))
        return [entry._replace(path=_parts(uri)[0] + entry.path) for entry in found]
    return []


def open_file(uri: str) -> BinaryIO:
    if not (entry := info(uri)):
        raise DataError(f"cannot read {uri}: it is not there")
    return io.BufferedReader(_Ranges(uri, entry.size), _READ_AHEAD_BYTES)


def read_small(uri: str) -> bytes | None:
    """Of a file that may be replaced meanwhile."""

    def read(store: Store, path: str) -> bytes:
        entry = store.info(path)
        content = store.reader(path)(0, entry.size) if entry.size else b""
        if len(content) != entry.size or store.info(path) != entry:
            raise OSError("it keeps changing")
        return content

    with suppress(FileNotFoundError):
        return _call("read", uri, read)
    return None


def download(uri: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_file(uri) as source, open(target, "wb") as file:
        shutil.copyfileobj(source, file, COPY_BYTES)


def write(uri: str, content: bytes | Path) -> None:
    """The file appears whole."""

    def send(store: Store, path: str) -> None:
        with io.BytesIO(content) if isinstance(content, bytes) else open(content, "rb") as source:
            store.write(path, source)

    try:
        _call("write", uri, send, len(content) if isinstance(content, bytes) else content.stat().st_size)
    except FileNotFoundError as error:
        raise JobError(f"cannot write {uri}: {error}") from None


def rename(uri: str, new_uri: str) -> None:
    try:
        _call("write", new_uri, lambda store, path: store.rename(_parts(uri)[1], path))
    except FileNotFoundError:
        raise JobError(f"cannot write {new_uri}: {uri} is gone") from None


def delete(uri: str) -> None:
    with suppress(FileNotFoundError):
        _call("delete", uri, lambda store, path: store.delete(path))


def blocks(uri: str) -> list[BlockLocation]:
    """Tried once, as nothing but speed depends on it."""
    prefix, path = _parts(uri)
    with suppress(OSError, GuaguaError, KeyError, TypeError):
        return _within(_FIRST_ANSWER_S, lambda: _store(prefix).blocks(path))
    return []


class _Ranges(io.RawIOBase):
    def __init__(self, uri: str, size: int) -> None:
        self._uri, self._size, self._position = uri, size, 0
        self._read_range: ReadRange | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        offset, length = self._position, min(len(buffer), self._size - self._position)

        def fetch(store: Store, path: str) -> bytes:
            # After a failure it is opened anew, to learn where its blocks are now.
            read_range, self._read_range = self._read_range or store.reader(path), None
            if len(data := read_range(offset, length)) != length:
                raise OSError(f"{len(data):,} of {length:,} bytes came")
            self._read_range = read_range
            return data

        if length <= 0:
            return 0
        try:
            buffer[:length] = _call("read", self._uri, fetch, length)
        except FileNotFoundError:
            raise DataError(f"cannot read {self._uri}: it is gone") from None
        self._position += length
        return length


def _parts(uri: str) -> tuple[str, str]:
    """Not by urlsplit, for which a glob's ? starts a query."""
    scheme, _, rest = uri.partition("://")
    authority, _, path = rest.partition("/")
    scheme = {"s3a": "s3", "s3n": "s3"}.get(scheme.lower(), scheme.lower())
    if "@" in authority:
        raise ConfigError(f"a {scheme}:// address cannot hold a name or key; set them in the environment")
    if scheme in ("hive", "thrift"):
        raise ConfigError(
            f"{uri}: metastore tables are not read; name the folder that DESCRIBE FORMATTED shows"
        )
    if scheme not in ("hdfs", "webhdfs", "s3"):
        raise ConfigError(
            f"{uri}: only local paths, hdfs://, webhdfs:// and s3:// are known; copy or mount it"
        )
    if not authority and scheme == "s3":
        raise ConfigError(f"{uri} names no bucket")
    return f"{scheme}://{authority or hadoop_conf.default_authority(uri)}", "/" + re.sub(
        "/+", "/", path
    ).strip("/")


@cache
def _store(prefix: str) -> Store:
    scheme, _, authority = prefix.partition("://")
    if scheme == "s3":
        from guagua_py.storage.s3 import S3

        return S3(authority)
    from guagua_py.storage.hdfs import Hdfs
    from guagua_py.storage.webhdfs import WebHdfs

    return Hdfs(authority) if scheme == "hdfs" else WebHdfs(authority)


def _call(verb: str, uri: str, action: Callable[[Store, str], Answer], size: int = 0) -> Answer:
    """Lets FileNotFoundError through. A server that has never answered gets one short try."""
    (prefix, path), failure = _parts(uri), DataError if verb in ("read", "list") else JobError
    is_known = prefix in _have_answered
    seconds = (_ANSWER_S if is_known else _FIRST_ANSWER_S) + size / _SLOWEST_BYTES_PER_S
    pauses = list(_PAUSES_S) if is_known else []
    try:
        store = _within(_FIRST_ANSWER_S, lambda: _store(prefix)) if not is_known else _store(prefix)
    except OSError as error:
        raise failure(f"cannot {verb} {uri}: {error}") from None
    while True:
        try:
            answer = _within(seconds, lambda: action(store, path))
        except FileNotFoundError:
            _have_answered.add(prefix)
            raise
        except PermissionError as error:
            raise failure(
                f"cannot {verb} {uri}: permission denied ({error}); {store.identity_advice}"
            ) from None
        except OSError as error:
            if not pauses:
                advice = "" if is_known else "; check its address, and that it is up"
                raise failure(f"cannot {verb} {uri} on {store.server}: {error}{advice}") from None
            time.sleep(pauses.pop(0))
        else:
            _have_answered.add(prefix)
            return answer


def _within(seconds: float, action: Callable[[], Answer]) -> Answer:
    """The clients' own calls can wait for minutes, and cannot be cancelled; a late one is left behind."""
    outcome: Future[Answer] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:  # a panic in a native client is no Exception
            outcome.set_exception(error if isinstance(error, Exception) else OSError(str(error)))

    thread = threading.Thread(target=run, name="guagua-remote", daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise TimeoutError(f"no answer in {seconds:.0f} s")
    return outcome.result()
