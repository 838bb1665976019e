"""This client speaks HDFS's own protocol through hdfs-native, which needs no JVM."""

import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from guagua_py.errors import ConfigError, import_extra
from guagua_py.storage import hadoop_conf
from guagua_py.storage.client import COPY_BYTES, ReadRange, RemoteClient, temporary_path_beside
from guagua_py.storage.store import BlockLocation, Entry
from guagua_py.storage.webhdfs import WebHdfsClient, java_error

_DEFAULT_PORT = 8020


class HdfsClient(RemoteClient):
    """The authority is a NameNode's host and port, or a name service."""

    def __init__(self, authority: str) -> None:
        self._native = import_extra("hdfs_native", "hdfs", "hdfs://")
        self._authority = authority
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
        temporary = temporary_path_beside(path)
        with _as_os_errors():
            with self._client.create(temporary, self._native.WriteOptions(permission=0o644)) as file:
                shutil.copyfileobj(content, file, COPY_BYTES)
            self._client.rename(temporary, path, overwrite=True)

    def rename(self, path: str, new_path: str) -> None:
        with _as_os_errors():
            self._client.mkdirs(posixpath.dirname(new_path), create_parent=True)
            self._client.rename(path, new_path, overwrite=True)

    def delete(self, path: str) -> None:
        with _as_os_errors():
            self._client.delete(path, recursive=True)

    def blocks(self, path: str) -> list[BlockLocation]:
        """Ask the NameNode's web address, because hdfs-native does not tell where blocks are."""
        addresses = hadoop_conf.web_addresses(self._authority)
        return WebHdfsClient(*addresses).blocks(path) if addresses else []


def _entry(status: Any) -> Entry:
    return Entry(status.path, status.length, status.isdir, status.modification_time * 10**6)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise java_error(str(error)) from None
