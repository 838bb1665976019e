"""This module expands a path, a folder or a glob, and remembers what it saw in each folder on the way."""

import fnmatch
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from guagua_py.data.files.input_files import is_hidden
from guagua_py.errors import ConfigError, GuaguaError
from guagua_py.storage import Entry, Store

_WILDCARDS = frozenset("*?[")


class FolderWalk:
    """A walk expands one pattern. It knows each folder by its address without links."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.names: dict[str, set[str]] = {}
        """Each folder that was listed has all of its names here, the hidden ones too."""
        self._resolve = cache(store.resolve)

    def files(self, pattern: str) -> list[Entry]:
        """Return the files that a pattern matches, and those at any depth in the folders that it matches."""
        matches = self._glob(self.store.canonical(pattern))
        return [entry for match in matches for entry in self._below(match) if not entry.is_folder]

    def location(self, file: Entry) -> str:
        """Return a file's address without the links among its folders."""
        folder, slash, name = file.path.rpartition("/")
        return f"{self._resolve(folder + slash).rstrip('/')}/{name}"

    def holds(self, folder: str, name: str) -> bool:
        """Return whether a folder has this name in it. One that was not listed may be out of our reach."""
        if folder in self.names:
            return name in self.names[folder]
        with suppress(OSError, GuaguaError):
            return self.store.info(posixpath.join(folder, name)) is not None
        return False

    def has_seen_absent(self, address: str) -> bool:
        """Return whether the listed folders show that nothing is at this address."""
        folder, name = posixpath.split(address)
        if folder in self.names:
            return name not in self.names[folder]
        return folder != address and self.has_seen_absent(folder)

    def _glob(self, pattern: str) -> list[Entry]:
        """Return what a pattern matches. A name that exists as it is written is never taken for a pattern."""
        store = self.store
        if entry := store.info(pattern):
            return [entry]
        if store.is_broken_link(pattern):
            return [Entry(pattern, 0, is_folder=False, is_link=True)]
        if store.is_pipe_or_device(pattern):
            raise ConfigError(
                f"{pattern} is a pipe or a device; workers read by offset, so save it to a file"
            )
        if _WILDCARDS.isdisjoint(store.path_of(pattern)):
            return []
        parent, name = posixpath.split(pattern)
        parents = self._glob(parent or ".")
        if name == "**":
            parents = [below for entry in parents for below in self._below(entry)]
        # A broken link may have led to a folder with matches, so it must not be passed over.
        matches = [entry for entry in parents if entry.is_link and store.is_broken_link(entry.path)]
        folders = [entry for entry in parents if entry.is_folder]
        if name == "**":
            return matches + folders
        for folder in folders:
            for child in self._children(folder):
                if fnmatch.fnmatchcase(posixpath.basename(child.path), name):
                    matches.append(child)
        return matches

    def _below(self, entry: Entry, above: tuple[str, ...] = ()) -> Iterator[Entry]:
        """Yield an entry and all that it holds. A link back to a folder `above` it adds nothing."""
        if not entry.is_folder:
            yield entry
            return
        folder = self._resolve(entry.path)
        if folder not in above:
            yield entry
            for child in self._children(entry):
                yield from self._below(child, (*above, folder))

    def _children(self, folder: Entry) -> list[Entry]:
        names = self.names.setdefault(self._resolve(folder.path), set())

        def note_and_skip(name: str) -> bool:
            names.add(name)
            return is_hidden(name)

        return self.store.children(folder.path, skip=note_and_skip)
