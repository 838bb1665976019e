"""HDFS by its own protocol, through hdfs-native: no JVM."""

import posixpath
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from guagua_py.errors import ConfigError
from guagua_py.storage import hadoop_conf
from guagua_py.storage.store import COPY_BYTES, BlockLocation, Entry, ReadRange, Store, needing
from guagua_py.storage.webhdfs import WebHdfs, java_error

_DEFAULT_PORT = 8020


class Hdfs(Store):
    def __init__(self, authority: str) -> None:
        self._native, self._authority = needing("hdfs_native", "hdfs", "hdfs://"), authority
        if ":" not in authority and not hadoop_conf.is_name_service(authority):
            authority += f":{_DEFAULT_PORT}"
        self.server = f"the NameNode at {authority}"
        self.identity_advice = f"you are {hadoop_conf.user()}; see HADOOP_USER_NAME, or kinit"
        try:
            self._client = self._native.Client(f"hdfs://{authority}")
        except (RuntimeError, OSError, ValueError) as error:
            raise ConfigError(f"cannot use hdfs://{authority}: {error}; check HADOOP_CONF_DIR") from None

    def info(self, path: str) -> Entry:
        with _as_os_errors():
            return _entry(self._client.get_file_info(path))

    def children(self, path: str) -> list[Entry]:
        with _as_os_errors():
            return list(map(_entry, self._client.list_status(path)))

    def reader(self, path: str) -> ReadRange:
        with _as_os_errors():
            file = self._client.read(path)

        def read_range(offset: int, length: int) -> bytes:
            with _as_os_errors():
                return bytes(file.read_range(offset, length))

        return read_range

    def write(self, path: str, content: BinaryIO) -> None:
        scratch = posixpath.join(posixpath.dirname(path), f".{secrets.token_hex(8)}.partial")
        with _as_os_errors():
            with self._client.create(scratch, self._native.WriteOptions(permission=0o644)) as file:
                shutil.copyfileobj(content, file, COPY_BYTES)
            self._client.rename(scratch, path, True)

    def rename(self, path: str, new_path: str) -> None:
        with _as_os_errors():
            self._client.mkdirs(posixpath.dirname(new_path), create_parent=True)
            self._client.rename(path, new_path, True)

    def delete(self, path: str) -> None:
        with _as_os_errors():
            self._client.delete(path, True)

    def blocks(self, path: str) -> list[BlockLocation]:
        """hdfs-native does not tell them, so they come from the NameNode's web address."""
        addresses = hadoop_conf.web_addresses(self._authority)
        return WebHdfs(*addresses).blocks(path) if addresses else []


def _entry(status: Any) -> Entry:
    return Entry(status.path, status.length, status.isdir, status.modification_time * 10**6)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise java_error(str(error)) from None
