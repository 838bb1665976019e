"""From the paths that a user names to the list of files to read."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from guagua_py.data.sides import TRAIN
from guagua_py.errors import ConfigError, DataError

DEFAULT_OUTPUT = "guagua-out"

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_RECOMPRESS = "decompress it, or compress it with gzip, bzip2 or zstd"
_NOT_READ = {
    **dict.fromkeys(
        (".snappy", ".lzo", ".lz4", ".deflate", ".xz", ".zip", ".7z", ".tar", ".tgz"), _RECOMPRESS
    ),
    **dict.fromkeys((".orc", ".avro", ".xlsx", ".xls", ".ods"), "export it as Parquet or CSV"),
}


@dataclass(frozen=True)
class InputFile:
    uri: str
    size: int
    encoding: str = "utf-8"
    multiline: bool = False
    modified_ns: int = 0
    side: int = TRAIN
    """Rows of a training file may still be held out."""

    @property
    def partition(self) -> dict[str, str | None]:
        """The values that Hive's folder names, such as dt=2026-01-01, give all of the file's rows."""
        pairs = re.findall(r"/([^\W\d]\w*)=([^/]*)(?=/)", self.uri)
        return {
            name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs
        }

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(_extension(self.uri))

    @property
    def has_ascii_line_ends(self) -> bool:
        return "\r\n".encode(self.encoding) == b"\r\n"

    @property
    def is_splittable(self) -> bool:
        return not self.compression and not self.multiline and self.has_ascii_line_ends

    def first_bytes(self) -> bytes:
        try:
            with self.open() as stream:
                return bytes(stream.read(4))
        except OSError as error:
            raise DataError(f"cannot read {self.uri}: {error}") from None

    def open(self) -> pa.NativeFile:
        """The stored bytes, for random access."""
        filesystem, path = _locate(self.uri)
        stream = filesystem.open_input_file(path)
        if (size := stream.size()) != self.size:
            stream.close()
            raise DataError(
                f"{self.uri} had {self.size:,} bytes when the job started and has {size:,} now; "
                "run the job when the file is complete"
            )
        return stream


def list_files(patterns: Iterable[str], encoding: str = "utf-8") -> list[InputFile]:
    """Every non-empty file once, in sorted order. Folders are read to any depth."""
    files: dict[str, InputFile] = {}
    for pattern in patterns:
        found = _expand(pattern)
        if not found:
            raise ConfigError(f"no file matches {pattern} (names that start with _ or . are skipped)")
        files |= {
            info.path: InputFile(info.path, info.size, encoding, modified_ns=info.mtime_ns or 0)
            for info in found
            if info.size
        }
    for uri in files:
        if remedy := _NOT_READ.get(_extension(uri)):
            raise ConfigError(f"{uri}: {_extension(uri)} files are not read; {remedy}")
    return [files[uri] for uri in sorted(files)]


def single_file(uri: str, encoding: str) -> InputFile | None:
    filesystem, path = _locate(uri)
    info = filesystem.get_file_info(path)
    return InputFile(uri, info.size, encoding) if info.is_file else None


def is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) or name == DEFAULT_OUTPUT


def _extension(uri: str) -> str:
    return posixpath.splitext(uri)[1].lower()


def _locate(uri: str) -> tuple[fs.FileSystem, str]:
    if "://" not in uri or uri.startswith("file://"):
        return fs.LocalFileSystem(), uri.removeprefix("file://")
    if uri.startswith(("hive://", "thrift://")):
        raise ConfigError(
            f"{uri}: metastore tables are not read; name the folder that DESCRIBE FORMATTED shows"
        )
    raise ConfigError(f"{uri}: only local and mounted paths are read; copy or mount the files")


def _expand(pattern: str) -> list[fs.FileInfo]:
    filesystem, path = _locate(pattern)
    try:
        matches = _glob(filesystem, path.rstrip("/") or "/")
        return [file for match in matches for file in _files_under(filesystem, match)]
    except OSError as error:
        raise DataError(f"cannot list {pattern}: {error}") from None


def _glob(filesystem: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    """A name that exists as it is written is never taken for a pattern."""
    info = filesystem.get_file_info(path)
    if info.type == fs.FileType.Unknown:
        raise ConfigError(f"{path} is a pipe or a device; workers read by offset, so save it to a file")
    if info.type != fs.FileType.NotFound:
        return [info]
    if not set(path) & set("*?["):
        return []
    parent, name = posixpath.split(path)
    folders = [folder for folder in _glob(filesystem, parent or ".") if folder.type == fs.FileType.Directory]
    if name == "**":
        return [below for folder in folders for below in _folders_under(filesystem, folder)]
    return [
        child
        for folder in folders
        for child in _children(filesystem, folder)
        if fnmatch.fnmatchcase(child.base_name, name)
    ]


def _children(filesystem: fs.FileSystem, folder: fs.FileInfo) -> list[fs.FileInfo]:
    children = filesystem.get_file_info(fs.FileSelector(folder.path))
    return [child for child in children if not is_hidden(child.base_name)]


def _folders_under(filesystem: fs.FileSystem, folder: fs.FileInfo) -> Iterator[fs.FileInfo]:
    yield folder
    for child in _children(filesystem, folder):
        if child.type == fs.FileType.Directory:
            yield from _folders_under(filesystem, child)


def _files_under(filesystem: fs.FileSystem, info: fs.FileInfo) -> Iterator[fs.FileInfo]:
    if info.is_file:
        yield info
    elif info.type == fs.FileType.Directory:
        for child in _children(filesystem, info):
            yield from _files_under(filesystem, child)
