"""A `RawTable` holds one shard's rows, parsed once into typed columns that can spill to disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.shard import FileShard
from guagua_py.data.rows.batch import Batch, Features
from guagua_py.data.rows.read_counts import ReadCounts
from guagua_py.data.rows.reader import Reader
from guagua_py.data.rows.regroup import Regrouper, as_optional_row, from_optional_row
from guagua_py.data.table import train_test_split
from guagua_py.data.table.cache import CacheMiss, ShardCache
from guagua_py.data.table.cache_key import cache_key
from guagua_py.data.table.label_counts import LabelCounts, ShardLabels
from guagua_py.serialization.values import plain

_BLOCK_CELLS = 1 << 20  # larger than a prepared block, which then fits the room that one leaves in the heap
_CELLS_PER_TEXT = 8  # a cell of text counts as this many numbers
_SPARSE_BLOCK_TEXT_BYTES = 8 << 20
_MOST_SPARSE_BLOCK_ROWS = 1 << 14


@dataclass(frozen=True)
class RawBlock:
    """A block's rows are typed, but not yet imputed or encoded."""

    features: Features
    label_numbers: Array
    label_codes: Array
    """The two arrays of labels are as `ShardLabels.read` returns them."""
    weights: Array
    row_numbers: Array
    """The rows have these numbers in the whole input."""
    subsets: Array
    """Each row is in TRAIN, VALIDATION or TEST."""
    split_keys: Array
    """Rows with one key are held out together. It is the row's number, or a hash of `input.split_by`."""


class _CachedCounts(TypedDict):
    """A cache entry starts with these, and goes on with the blocks."""

    read_counts: ReadCounts
    kept_by_split: list[int]
    missing: Array
    labels: tuple[LabelCounts, dict[str, int]] | None


class RawTable:
    """Making a table parses its shard, or takes the parsed rows from the cache."""

    read_counts: ReadCounts
    kept_by_split: list[int]
    missing: Array
    """It counts the missing values of each numeric feature, and then of each other feature."""

    def __init__(self, shard: FileShard, layout: Layout, job: Job, cache: ShardCache | None = None) -> None:
        self.shard = shard
        self._job = job
        label = layout.with_role("label")
        self.labels = ShardLabels(label, layout.notation) if label else None
        shard.was_cached = False
        if cache and layout.file_format.is_worth_caching:
            self._load_through_cache(layout, cache)
        else:
            self._parse(layout)

    def read(self, first_rows: Array, for_the_last_time: bool = False) -> Iterator[RawBlock]:
        """Yield the blocks. `first_rows` has, for each split of the job, the rows in all splits before it."""
        split_ends = np.cumsum(self.kept_by_split)
        split_starts = split_ends - self.kept_by_split
        split_numbers = [split.number for split in self.shard.splits]
        shift_of_split = first_rows[split_numbers] - split_starts
        blocks = self._blocks.drain() if for_the_last_time else self._blocks
        rows_done = 0
        for numbers, label_numbers, label_codes, weights, keys, exposures, by_filter, packed_others in blocks:
            rows = len(label_codes)
            rows_in_shard = np.arange(rows_done, rows_done + rows)
            split_of_row = np.searchsorted(split_ends, rows_in_shard, "right")
            row_numbers = rows_in_shard + shift_of_split[split_of_row]
            row_weights = weights[0] if len(weights) else np.ones(rows, numbers.dtype)
            split_keys = keys[0] if len(keys) else row_numbers
            features = Features(numbers, unpack_columns(packed_others), from_optional_row(exposures))
            subsets = self._subsets(split_keys, from_optional_row(by_filter))
            yield RawBlock(
                features, label_numbers, label_codes, row_weights, row_numbers, subsets, split_keys
            )
            rows_done += rows

    def _subsets(self, split_keys: Array, by_filter: Array | None) -> Array:
        """Assign rows to subsets. The test rows are the same with and without a random validation set."""
        subsets = np.full(len(split_keys), self.shard.subset)
        test_share, validation_share = self._job.held_out_shares()
        held_out_share = test_share + validation_share
        if self.shard.subset == train_test_split.TRAIN and held_out_share:
            draws = train_test_split.draws(self._job.seed, split_keys)
            subsets[draws < held_out_share] = train_test_split.VALIDATION
            subsets[draws < test_share] = train_test_split.TEST
        if by_filter is not None:
            np.copyto(subsets, by_filter, where=by_filter != train_test_split.TRAIN)
        return subsets

    def _load_through_cache(self, layout: Layout, cache: ShardCache) -> None:
        current_key = partial(cache_key, self.shard.splits, layout, _block_rows(layout), self._job)
        key = current_key()
        if key and self._restore(cache.read(key)):
            self.shard.was_cached = True
            return
        self._parse(layout)
        if key:
            cache.write(key, self._cache_values(), self._blocks.nbytes, lambda: current_key() == key)

    def _cache_values(self) -> Iterator[Any]:
        labels = (self.labels.counts, self.labels.codes) if self.labels else None
        counts = _CachedCounts(
            read_counts=self.read_counts,
            kept_by_split=self.kept_by_split,
            missing=self.missing,
            labels=labels,
        )
        yield plain(counts, "a parsed shard")
        yield from map(list, self._blocks)

    def _restore(self, values: Iterator[Any]) -> bool:
        """Take the rows from a cache entry's values. Return False, with nothing changed, on a miss."""
        blocks = self.shard.blocks()
        try:
            counts: _CachedCounts = next(values)
            for block in values:
                blocks.append(*block)
        except CacheMiss:
            return False
        self._blocks = blocks
        self.read_counts = counts["read_counts"]
        self.kept_by_split = counts["kept_by_split"]
        self.missing = counts["missing"]
        if self.labels and counts["labels"]:
            self.labels.counts, self.labels.codes = counts["labels"]
        return True

    def _parse(self, layout: Layout) -> None:
        self.missing = np.zeros(len(layout.numeric_features) + len(layout.other_features), np.int64)
        self._blocks = self.shard.blocks()
        regrouper = Regrouper(_block_rows(layout), self._append)
        reader = Reader(self.shard, layout, self._job.input, self._job.model.dtype)
        for batch in reader:
            features = batch.features
            label_numbers, label_codes = self._read_labels(batch)
            weights = as_optional_row(batch.weights, features.rows)
            keys = as_optional_row(batch.keys, features.rows)
            exposures = as_optional_row(features.exposures, features.rows)
            by_filter = as_optional_row(batch.subsets, features.rows)
            optional_rows = (weights, keys, exposures, by_filter)
            regrouper.add(features.numbers, label_numbers, label_codes, *optional_rows, *features.others)
        regrouper.flush()
        self.read_counts = reader.read_counts
        self.kept_by_split = reader.kept_by_split

    def _read_labels(self, batch: Batch) -> tuple[Array, Array]:
        if self.labels:
            return self.labels.read(batch)
        return np.zeros(batch.features.rows), np.zeros(batch.features.rows, np.int8)

    def _append(
        self,
        numbers: Array,
        label_numbers: Array,
        label_codes: Array,
        weights: Array,
        keys: Array,
        exposures: Array,
        by_filter: Array,
        *others: pa.Array,
    ) -> None:
        is_missing = np.isnan(numbers)
        if is_missing.any():
            self.missing[: len(numbers)] += is_missing.sum(axis=1)
        self.missing[len(numbers) :] += np.array([column.null_count for column in others], np.int64)
        optional_rows = (weights, keys, exposures, by_filter)
        self._blocks.append(numbers, label_numbers, label_codes, *optional_rows, pack_columns(others))


def _block_rows(layout: Layout) -> int:
    if layout.is_sparse:
        return min(_MOST_SPARSE_BLOCK_ROWS, layout.rows_in(_SPARSE_BLOCK_TEXT_BYTES))
    cells_per_row = len(layout.numeric_features) + _CELLS_PER_TEXT * len(layout.other_features)
    return max(1, _BLOCK_CELLS // cells_per_row)


def pack_columns(columns: Sequence[pa.Array]) -> Array:
    """Serialize Arrow columns as bytes, with each distinct text once."""
    if not columns:
        return np.empty(0, np.uint8)
    batch = pa.record_batch([_encode_text(column) for column in columns], names=[""] * len(columns))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue().to_pybytes(), np.uint8)


def unpack_columns(packed: Array) -> list[pa.Array]:
    if not len(packed):
        return []
    batch = pa.ipc.open_stream(pa.py_buffer(packed)).read_next_batch()
    return [_decode_text(column) for column in batch.columns]


def _encode_text(column: pa.Array) -> pa.Array:
    return column.dictionary_encode() if column.type == pa.string() else column


def _decode_text(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
