"""Blocks of arrays, in memory while a worker's budget lasts and on disk beyond it."""

import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from guagua_py.arrays import Array, aligned_empty, raw_bytes
from guagua_py.errors import JobError

Block: TypeAlias = tuple[Array, ...]

_MIN_SEGMENT_BYTES = 64 << 20


class _Segment:
    """A spill file without a name, so no death can leave it behind. It closes with its last block."""

    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        file = tempfile.TemporaryFile(dir=folder, prefix="guagua-spill-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self.descriptor = file.fileno()
        self.size = 0


@dataclass(frozen=True)
class _Spilled:
    segment: _Segment
    offset: int
    size: int
    layout: tuple[tuple[tuple[int, ...], np.dtype], ...]

    def read(self) -> Block:
        block = tuple(aligned_empty(shape, dtype) for shape, dtype in self.layout)
        offset = self.offset
        for view in map(raw_bytes, block):
            while view:
                if not (count := os.preadv(self.segment.descriptor, [view], offset)):
                    raise JobError("a spill file ended early; check the disk under memory.spill_dir")
                view, offset = view[count:], offset + count
        return block


class BlockStorage:
    """One worker's budget and spill files, shared by all its shards."""

    def __init__(self, budget_bytes: int, spill_dir: str | None = None) -> None:
        self.budget_bytes = budget_bytes
        self.memory_bytes = 0
        self.spilled_bytes = 0
        self._folder = spill_dir or tempfile.gettempdir()
        self._segment: weakref.ref[_Segment] | None = None
        self._lock = threading.RLock()  # the garbage collector may release blocks at any moment

    def keep(self, block: Block) -> Block | _Spilled:
        size = _size(block)
        with self._lock:
            if self.memory_bytes + size <= self.budget_bytes:
                self.memory_bytes += size
                return block
        try:
            return self._spill(block, size)
        except OSError as error:
            raise JobError(
                f"cannot spill rows to {self._folder}: {error.strerror}; "
                "point memory.spill_dir at a disk with room, or raise memory.limit"
            ) from None

    def release(self, kept: Block | _Spilled) -> None:
        with self._lock:
            if isinstance(kept, _Spilled):
                self.spilled_bytes -= kept.size
            else:
                self.memory_bytes -= _size(kept)

    def _spill(self, block: Block, size: int) -> _Spilled:
        with self._lock:
            segment = self._segment() if self._segment else None
            # Several files let the disk take back what is given up; growing ones keep their number small.
            if segment is None or segment.size >= max(_MIN_SEGMENT_BYTES, self.spilled_bytes // 16):
                segment = _Segment(self._folder)
                self._segment = weakref.ref(segment)
            spilled = _Spilled(segment, segment.size, size, tuple((part.shape, part.dtype) for part in block))
            segment.size += size
            self.spilled_bytes += size
        offset = spilled.offset
        for view in map(raw_bytes, block):
            while view:
                count = os.pwrite(segment.descriptor, view, offset)
                view, offset = view[count:], offset + count
        return spilled


class BlockList:
    """An append-only sequence of blocks. They come back read-only and equal, wherever they were kept."""

    def __init__(self, storage: BlockStorage) -> None:
        self.storage = storage
        self._kept: deque[Block | _Spilled] = deque()
        weakref.finalize(self, _release_all, storage, self._kept).atexit = False

    def append(self, *arrays: Array) -> None:
        self._kept.append(self.storage.keep(_frozen(tuple(np.asarray(array, order="C") for array in arrays))))

    def __iter__(self) -> Iterator[Block]:
        return map(_fetch, self._kept)

    @property
    def nbytes(self) -> int:
        return sum(kept.size if isinstance(kept, _Spilled) else _size(kept) for kept in self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: int) -> Block:
        return _fetch(self._kept[index])

    def drain(self) -> Iterator[Block]:
        """Each block for the last time, so that its room can go to what is made from it."""
        while self._kept:
            self.storage.release(self._kept[0])
            yield _fetch(self._kept.popleft())


def _release_all(storage: BlockStorage, blocks: deque[Block | _Spilled]) -> None:
    while blocks:
        storage.release(blocks.pop())


def _fetch(kept: Block | _Spilled) -> Block:
    return _frozen(kept.read()) if isinstance(kept, _Spilled) else kept


def _frozen(block: Block) -> Block:
    for array in block:
        array.flags.writeable = False
    return block


def _size(block: Block) -> int:
    return sum(array.nbytes for array in block)
