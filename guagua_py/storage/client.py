"""A client speaks one remote file system's protocol. `RemoteStore` adds the deadlines and retries."""

import posixpath
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import BinaryIO

from guagua_py.storage.store import BlockLocation, Entry

COPY_BYTES = 4 << 20

ReadRange = Callable[[int, int], bytes]
"""It takes an offset and a length, and returns those bytes of a file."""


class RemoteClient(ABC):
    """A client talks to one server. Paths start with a slash, and failures are the built-in OSErrors."""

    server: str
    """Messages call the server this."""
    identity_advice: str
    """A message adds this when permission is denied."""

    @abstractmethod
    def info(self, path: str) -> Entry:
        """Describe a file or a folder, or raise `FileNotFoundError`."""

    @abstractmethod
    def children(self, path: str) -> list[Entry]:
        """List a folder."""

    @abstractmethod
    def reader(self, path: str) -> ReadRange:
        """Open a file for reading."""

    @abstractmethod
    def write(self, path: str, content: BinaryIO) -> None:
        """Write a file so that it appears whole, with its folders, in place of any other."""

    @abstractmethod
    def rename(self, path: str, new_path: str) -> None:
        """Move a file, in place of any other."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Delete a file, or a folder with all that it holds."""

    def blocks(self, path: str) -> list[BlockLocation]:
        """Return the hosts that hold each block of a file, if the file system tells them."""
        return []


def temporary_path_beside(path: str) -> str:
    """Return a hidden name in the same folder, under which a file is written before it is renamed."""
    return posixpath.join(posixpath.dirname(path), f".{secrets.token_hex(8)}.partial")
