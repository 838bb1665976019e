"""A `Store` is a file system as the rest of the package sees it, whether it is local or remote."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa


class Entry(NamedTuple):
    """An entry describes one file or folder."""

    path: str
    size: int
    is_folder: bool
    modified_ns: int = 0
    changed_ns: int = 0
    """This is the time of the last change, which no tool can set back, or 0 if the store does not tell it."""
    is_link: bool = False
    """The other fields describe what a link leads to. A broken link is listed as an empty file."""
    inode: tuple[int, int] | None = None
    """A file with several hard links has its device and its inode number here."""


class BlockLocation(NamedTuple):
    """These hosts hold the bytes of a file in [start, end)."""

    start: int
    end: int
    hosts: list[str]


class FileVersion(NamedTuple):
    """A file's version differs after each write, if the store's clock has ticked in between."""

    changed_ns: int
    """This is the time of the last change, or 0 if the store does not tell it."""
    other_facts: tuple[int, ...] = ()


def is_remote(address: object) -> bool:
    """Return whether an address is a URI of another machine's store."""
    return isinstance(address, str) and "://" in address and not address.startswith("file://")


class Store(ABC):
    """A store's methods take and return whole addresses, such as /data/a.csv or s3://bucket/a.csv.

    A failed `write` or `rename` raises a `JobError`. The other methods of a remote store raise a
    `GuaguaError` that names the server; those of the local store raise the system's `OSError`.
    """

    is_local: bool

    @abstractmethod
    def canonical(self, address: str) -> str:
        """Return the address as `info` and `children` write it, without a final slash."""

    @abstractmethod
    def path_of(self, address: str) -> str:
        """Return the address without its scheme and server."""

    @abstractmethod
    def hadoop_uri(self, address: str) -> str:
        """Return the address as Hadoop and Spark write it."""

    @abstractmethod
    def info(self, address: str) -> Entry | None:
        """Describe a file or a folder. Return None if neither is there."""

    @abstractmethod
    def children(self, address: str, skip: Callable[[str], bool] | None = None) -> list[Entry]:
        """List a folder, without the names that `skip` accepts. A folder that is absent is empty."""

    def resolve(self, address: str) -> str:
        """Return the address without links, which is the same for every way to a file."""
        return address

    def is_broken_link(self, address: str) -> bool:
        return False

    def is_pipe_or_device(self, address: str) -> bool:
        """Return whether something is there that is neither a file nor a folder."""
        return False

    @abstractmethod
    def same_file(self, address: str, other: str) -> bool:
        """Return whether a file is at `address`, and `other`, which may be in any store, names it too."""

    @abstractmethod
    def version(self, address: str, listed_modified_ns: int) -> FileVersion:
        """Identify a file's content. A remote store trusts the time from the listing, to save a call."""

    def has_blocks(self, address: str) -> bool:
        """Return whether `blocks` may know where this file's bytes are."""
        return False

    def blocks(self, address: str) -> list[BlockLocation]:
        """Return the hosts that hold each block of a file, or nothing if they are not known."""
        return []

    @abstractmethod
    def open(self, address: str) -> BinaryIO:
        """Open a file for reading, with random access."""

    @abstractmethod
    def open_for_arrow(self, address: str) -> "pa.NativeFile":
        """Open a file for reading, in the form that Arrow reads fastest."""

    @abstractmethod
    def read_small(self, address: str) -> bytes | None:
        """Return all of a file that may be replaced meanwhile, or None if it is absent."""

    @abstractmethod
    def download(self, address: str, target: Path) -> None:
        """Copy a file to a local path, and make the folders that the path needs."""

    @abstractmethod
    def local_path(self, address: str) -> AbstractContextManager[Path]:
        """Give a local path to read a file from. A remote file is copied, under its name, for the block."""

    @abstractmethod
    def write(self, address: str, content: bytes | Path) -> None:
        """Write bytes, or a local file's content. The file appears whole, with its folders."""

    @abstractmethod
    def rename(self, address: str, new_address: str) -> None:
        """Move a file within one file system, in place of any other file."""

    @abstractmethod
    def delete(self, address: str) -> None:
        """Delete a file, or a folder with all that it holds. It need not exist."""
