"""This client reaches S3 and stores like it, through Arrow."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from pyarrow import fs

from guagua_py.errors import ConfigError
from guagua_py.storage.client import COPY_BYTES, ReadRange, RemoteClient
from guagua_py.storage.store import Entry

_LARGEST_COPY_BYTES = 5 * 10**9  # a move is a copy, and S3 copies no larger object itself


class S3Client(RemoteClient):
    """The keys, the region and the endpoint come from the usual AWS_* variables."""

    identity_advice = "see AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

    def __init__(self, bucket: str) -> None:
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if not region:
            region = "us-east-1" if endpoint else fs.resolve_s3_region(bucket)
        self._bucket = bucket
        self.server = f"S3 at {endpoint}" if endpoint else "S3"
        self._files = fs.S3FileSystem(
            endpoint_override=endpoint,
            region=region,
            connect_timeout=5,
            request_timeout=60,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def info(self, path: str) -> Entry:
        with _as_os_errors():
            found = self._files.get_file_info(self._bucket + path.rstrip("/"))
            is_absent = found.type == fs.FileType.NotFound
            if is_absent and self._files.get_file_info(self._bucket).type == fs.FileType.NotFound:
                raise ConfigError(
                    f"{self.server} has no bucket {self._bucket}; create it, or correct the name"
                )
        if is_absent:
            raise FileNotFoundError(path)
        return self._entry(found)

    def children(self, path: str) -> list[Entry]:
        with _as_os_errors():
            listed = self._files.get_file_info(fs.FileSelector(self._bucket + path))
        return [self._entry(found) for found in listed]

    def reader(self, path: str) -> ReadRange:
        with _as_os_errors():
            file = self._files.open_input_file(self._bucket + path)

        def read_range(offset: int, length: int) -> bytes:
            with _as_os_errors():
                return bytes(file.read_at(length, offset))

        return read_range

    def write(self, path: str, content: BinaryIO) -> None:
        with _as_os_errors(), self._files.open_output_stream(self._bucket + path, compression=None) as file:
            shutil.copyfileobj(content, file, COPY_BYTES)

    def rename(self, path: str, new_path: str) -> None:
        with _as_os_errors():
            if self.info(path).size < _LARGEST_COPY_BYTES:
                self._files.move(self._bucket + path, self._bucket + new_path)
                return
            with self._files.open_input_stream(self._bucket + path, compression=None) as content:
                self.write(new_path, content)
        self.delete(path)

    def delete(self, path: str) -> None:
        remove = self._files.delete_dir if self.info(path).is_folder else self._files.delete_file
        with _as_os_errors():
            remove(self._bucket + path)

    def _entry(self, found: fs.FileInfo) -> Entry:
        # A listing gives milliseconds, and a single look-up whole seconds.
        modified_ns = (found.mtime_ns or 0) // 10**9 * 10**9
        path = found.path.removeprefix(self._bucket) or "/"
        return Entry(path, found.size or 0, not found.is_file, modified_ns)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if any(word in str(error) for word in ("ACCESS_DENIED", "SIGNATURE", "INVALID_ACCESS_KEY")):
            raise PermissionError("the keys are absent or wrong, or lack the right") from None
        raise
    except ValueError as error:
        raise OSError(str(error)) from None
