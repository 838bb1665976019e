"""Many distinct values are estimated from the smallest of their hashes (k minimum values)."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.arrays import Array
from guagua_py.data.table.train_test_split import hashes
from guagua_py.learn.histogram import keys_of

KEPT_HASHES = 4096
"""Fewer values are counted exactly. The estimate of more has a standard error of 1.6%."""

NO_HASHES = np.empty(0, np.uint64)


def hash_numbers(values: Array) -> Array:
    return hashes(0, keys_of(values[~np.isnan(values)]))


def hash_texts(cells: pa.Array) -> Array:
    texts = filter(None, pc.unique(cells).cast(pa.binary()).to_pylist())
    keys = [zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts]
    return hashes(0, np.array(keys, np.uint64))


def smallest(kept: Array, more: Array) -> Array:
    """Add hashes to those that are kept."""
    if len(kept) == KEPT_HASHES:
        more = more[more < kept[-1]]
    ordered = np.sort(np.concatenate([kept, more]))
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return np.asarray(ordered[np.flatnonzero(is_new)[:KEPT_HASHES]])


def distinct_values(kept: Array, rows: int) -> tuple[int, bool]:
    """Return the number of distinct values among so many rows, and whether it is exact."""
    if len(kept) < KEPT_HASHES:
        return len(kept), True
    return min(rows, round((KEPT_HASHES - 1) * 2**64 / int(kept[-1]))), False
