"""From the paths that a user names to the list of files to read."""

import fnmatch
import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa

from guagua_py.data.table.train_test_split import TRAIN
from guagua_py.errors import ConfigError, DataError
from guagua_py.storage import remote, store_for
from guagua_py.storage.store import Entry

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
    subset: int = TRAIN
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
        stream = store_for(self.uri).open_for_arrow(self.uri)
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
            info.path: InputFile(info.path, info.size, encoding, modified_ns=info.modified_ns)
            for info in found
            if info.size
        }
    for uri in files:
        if remedy := _NOT_READ.get(_extension(uri)):
            raise ConfigError(f"{uri}: {_extension(uri)} files are not read; {remedy}")
    return [files[uri] for uri in sorted(files)]


def single_file(uri: str, encoding: str) -> InputFile | None:
    entry = _info(uri)
    return InputFile(uri, entry.size, encoding) if entry and not entry.is_folder else None


def is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) or name == DEFAULT_OUTPUT


def _extension(uri: str) -> str:
    return posixpath.splitext(uri)[1].lower()


def _expand(pattern: str) -> list[Entry]:
    try:
        matches = _glob(
            remote.canonical(pattern) if remote.is_remote(pattern) else pattern.rstrip("/") or "/"
        )
        return [file for match in matches for file in _files_under(match)]
    except OSError as error:
        raise DataError(f"cannot list {pattern}: {error}") from None


def _glob(path: str) -> list[Entry]:
    """A name that exists as it is written is never taken for a pattern."""
    if entry := _info(path):
        return [entry]
    if not remote.is_remote(path) and os.path.exists(path):
        raise ConfigError(f"{path} is a pipe or a device; workers read by offset, so save it to a file")
    if not set("".join(path.split("/")[3:]) if remote.is_remote(path) else path) & set("*?["):
        return []
    parent, name = posixpath.split(path)
    folders = [folder for folder in _glob(parent or ".") if folder.is_folder]
    if name == "**":
        return [below for folder in folders for below in _folders_under(folder)]
    children = (child for folder in folders for child in _children(folder))
    return [child for child in children if fnmatch.fnmatchcase(posixpath.basename(child.path), name)]


def _info(path: str) -> Entry | None:
    """None for what is neither a file nor a folder."""
    if remote.is_remote(path):
        return remote.info(path)
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    is_folder = stat.S_ISDIR(found.st_mode)
    return (
        Entry(path, found.st_size, is_folder, found.st_mtime_ns)
        if is_folder or stat.S_ISREG(found.st_mode)
        else None
    )


def _children(folder: Entry) -> list[Entry]:
    if remote.is_remote(folder.path):
        return [
            child for child in remote.children(folder.path) if not is_hidden(posixpath.basename(child.path))
        ]
    shown = (os.path.join(folder.path, name) for name in os.listdir(folder.path) if not is_hidden(name))
    return list(filter(None, map(_info, shown)))


def _folders_under(folder: Entry) -> Iterator[Entry]:
    yield folder
    for child in _children(folder):
        if child.is_folder:
            yield from _folders_under(child)


def _files_under(entry: Entry) -> Iterator[Entry]:
    if not entry.is_folder:
        yield entry
        return
    for child in _children(entry):
        yield from _files_under(child)
