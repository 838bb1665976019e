"""Rows are regrouped into blocks of a fixed size, so that no sum depends on where a read happened to end."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from guagua_py.arrays import Array


def as_optional_row(values: Array | None, length: int) -> Array:
    """Return a matrix with the values as its one row, or with no row, which takes no memory."""
    if values is None:
        return np.empty((0, length))
    return values[np.newaxis]


def from_optional_row(matrix: Array) -> Array | None:
    return matrix[0] if len(matrix) else None


class Regrouper:
    """A regrouper collects rows, and calls `emit` with a copy of each full block."""

    def __init__(self, block_rows: int, emit: Callable[..., None]) -> None:
        self._block_rows = block_rows
        self._emit = emit
        self._pieces: list[tuple[Array, ...]] = []
        self._pending_rows = 0
        self.rows = 0

    def add(self, *arrays: Array) -> None:
        """Add rows, which run along each array's last axis. All arrays but the first may be Arrow's."""
        rows = arrays[0].shape[-1]
        self.rows += rows
        start = 0
        while start < rows:
            stop = min(rows, start + self._block_rows - self._pending_rows)
            self._pieces.append(tuple(_slice(array, start, stop) for array in arrays))
            self._pending_rows += stop - start
            start = stop
            if self._pending_rows == self._block_rows:
                self.flush()

    def flush(self) -> None:
        """Emit the pending rows as a last, smaller block."""
        if self._pieces:
            block = [_concatenate(parts) for parts in zip(*self._pieces, strict=True)]
            self._emit(*block)
        self._pieces = []
        self._pending_rows = 0


def _slice(array: Array | pa.Array, start: int, stop: int) -> Array | pa.Array:
    if isinstance(array, np.ndarray):
        return array[..., start:stop]
    return array[start:stop]


def _concatenate(parts: tuple[Array, ...]) -> Array | pa.Array:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts, axis=-1)
    return pa.concat_arrays(parts)
