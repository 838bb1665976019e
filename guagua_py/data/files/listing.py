"""This module expands the paths, folders and globs that a user names into a list of files."""

import fnmatch
import posixpath
from collections.abc import Iterable, Iterator

from guagua_py.data.files import compression
from guagua_py.data.files.input_files import InputFile, is_hidden
from guagua_py.errors import ConfigError, DataError
from guagua_py.storage import Entry, Store, store_for
from guagua_py.storage.system_errors import describe_system_error

_WILDCARDS = frozenset("*?[")
_TABLE_EXTENSIONS = (".orc", ".avro", ".xlsx", ".xls", ".ods")
"""Such a file is refused, unless a registered format claims its extension."""


def list_files(patterns: Iterable[str], encoding: str = "utf-8") -> list[InputFile]:
    """Return every non-empty file once, in sorted order. Folders are read to any depth."""
    files: dict[str, InputFile] = {}
    for pattern in patterns:
        entries = _expand(pattern)
        if not entries:
            raise ConfigError(f"no file matches {pattern} (names that start with _ or . are skipped)")
        for entry in entries:
            if entry.size:
                files[entry.path] = InputFile(entry.path, entry.size, encoding, modified_ns=entry.modified_ns)
    for file in files.values():
        if remedy := _remedy_if_unreadable(file.extension):
            raise ConfigError(f"{file.name}: {file.extension} files are not read; {remedy}")
    return [files[uri] for uri in sorted(files)]


def single_file(uri: str, encoding: str) -> InputFile | None:
    """Return the file at exactly this address, or None if there is none."""
    entry = store_for(uri).info(uri)
    if entry is None or entry.is_folder:
        return None
    return InputFile(uri, entry.size, encoding)


def _remedy_if_unreadable(extension: str) -> str | None:
    if extension in compression.UNSUPPORTED_EXTENSIONS:
        return "decompress it, or compress it with gzip, bzip2 or zstd"
    if extension in _TABLE_EXTENSIONS:
        from guagua_py.data.formats.registry import FORMATS  # a program that reads lines needs no format

        if not any(extension in file_format.extensions for file_format in FORMATS):
            return "export it as Parquet or CSV"
    return None


def _expand(pattern: str) -> list[Entry]:
    store = store_for(pattern)
    try:
        matches = _glob(store, store.canonical(pattern))
        return [file for match in matches for file in _files_under(store, match)]
    except OSError as error:
        raise DataError(f"cannot list {describe_system_error(error, pattern)}") from None


def _glob(store: Store, pattern: str) -> list[Entry]:
    """Return what a pattern matches. A name that exists as it is written is never taken for a pattern."""
    if entry := store.info(pattern):
        return [entry]
    if store.is_pipe_or_device(pattern):
        raise ConfigError(f"{pattern} is a pipe or a device; workers read by offset, so save it to a file")
    if _WILDCARDS.isdisjoint(store.path_of(pattern)):
        return []
    parent, name = posixpath.split(pattern)
    folders = [entry for entry in _glob(store, parent or ".") if entry.is_folder]
    if name == "**":
        return [below for folder in folders for below in _folders_under(store, folder)]
    children = (child for folder in folders for child in store.children(folder.path, skip=is_hidden))
    return [child for child in children if fnmatch.fnmatchcase(posixpath.basename(child.path), name)]


def _folders_under(store: Store, folder: Entry) -> Iterator[Entry]:
    yield folder
    for child in store.children(folder.path, skip=is_hidden):
        if child.is_folder:
            yield from _folders_under(store, child)


def _files_under(store: Store, entry: Entry) -> Iterator[Entry]:
    if not entry.is_folder:
        yield entry
        return
    for child in store.children(entry.path, skip=is_hidden):
        yield from _files_under(store, child)
