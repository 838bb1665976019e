"""Regroups rows into blocks of a fixed count, so that no sum depends on where a read happened to end."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from guagua_py.arrays import Array


class Regrouper:
    """Rows run along each array's last axis; all but the first may be Arrow's. `emit` gets copies."""

    def __init__(self, block_rows: int, emit: Callable[..., None]) -> None:
        self._block_rows = block_rows
        self._emit = emit
        self._pieces: list[tuple[Array, ...]] = []
        self._waiting = 0
        self.rows = 0

    def add(self, *arrays: Array) -> None:
        start, rows = 0, arrays[0].shape[-1]
        self.rows += rows
        while start < rows:
            stop = min(rows, start + self._block_rows - self._waiting)
            self._pieces.append(
                tuple(
                    array[..., start:stop] if isinstance(array, np.ndarray) else array[start:stop]
                    for array in arrays
                )
            )
            self._waiting += stop - start
            start = stop
            if self._waiting == self._block_rows:
                self.flush()

    def flush(self) -> None:
        if self._pieces:
            self._emit(*(_joined(parts) for parts in zip(*self._pieces, strict=True)))
        self._pieces, self._waiting = [], 0


def _joined(parts: tuple[Array, ...]) -> Array | pa.Array:
    return np.concatenate(parts, axis=-1) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts)
