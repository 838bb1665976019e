"""What a remote store must do. Its methods raise the built-in OSErrors, and need no deadline or retry."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from guagua_py.errors import ConfigError

COPY_BYTES = 4 << 20

ReadRange = Callable[[int, int], bytes]
"""(offset, length)"""


class Entry(NamedTuple):
    path: str
    size: int
    is_folder: bool
    modified_ns: int = 0


class BlockLocation(NamedTuple):
    start: int
    end: int
    hosts: list[str]


class Store(ABC):
    """Paths start with a slash."""

    server: str
    """In words, for a message."""
    identity_advice: str

    @abstractmethod
    def info(self, path: str) -> Entry: ...

    @abstractmethod
    def children(self, path: str) -> list[Entry]: ...

    @abstractmethod
    def reader(self, path: str) -> ReadRange: ...

    @abstractmethod
    def write(self, path: str, content: BinaryIO) -> None:
        """The file appears whole, with its folders, in place of any other."""

    @abstractmethod
    def rename(self, path: str, new_path: str) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """A file, or a folder with all that it holds."""

    def blocks(self, path: str) -> list[BlockLocation]:
        return []


def needing(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ConfigError(f"{purpose} needs an extra: pip install 'guagua-py[{extra}]'") from None
