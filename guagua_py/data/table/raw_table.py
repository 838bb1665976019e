"""One shard's rows, parsed once into typed columns that can spill."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.shard import FileShard
from guagua_py.data.rows.batch import Features
from guagua_py.data.rows.reader import Reader
from guagua_py.data.rows.regroup import Regrouper
from guagua_py.data.table import train_test_split
from guagua_py.data.table.cache import Damaged, ShardCache
from guagua_py.data.table.cache_key import cache_key
from guagua_py.data.table.labels import ShardLabels
from guagua_py.serialization.values import plain

_BLOCK_CELLS = 1 << 20  # larger than a prepared block, which then fits the room that one leaves in the heap
_SPARSE_BLOCK_TEXT_BYTES = 8 << 20


@dataclass(frozen=True)
class RawBlock:
    features: Features
    label_numbers: Array
    label_codes: Array
    weights: Array
    numbers: Array
    """The rows' numbers in the whole input."""
    sides: Array


class RawTable:
    def __init__(self, shard: FileShard, layout: Layout, job: Job, cache: ShardCache | None = None) -> None:
        label = layout.with_role("label")
        self.shard, self._job = shard, job
        self.labels = ShardLabels(label, layout.notation) if label else None
        key_now = partial(cache_key, shard.splits, layout, _block_rows(layout), job)
        # Parquet is typed already, and it is how a caller's own table travels, which we must not keep.
        key = key_now() if cache and layout.format != "parquet" else None
        shard.was_cached = bool(cache and key and self._recall(cache.read(key)))
        if not shard.was_cached:
            self._parse(layout)
            if cache and key:
                cache.write(key, self._as_values(), self._blocks.nbytes, lambda: key_now() == key)

    def _as_values(self) -> Iterator[Any]:
        labels = self.labels and [self.labels.census, self.labels.codes]
        yield plain([self.tally, self.kept_by_split, self.missing, labels], "a parsed shard")
        yield from map(list, self._blocks)

    def _recall(self, values: Iterator[Any]) -> bool:
        blocks = self.shard.blocks()
        try:
            facts = next(values)
            for block in values:
                blocks.append(*block)
        except Damaged:
            return False
        self._blocks, (self.tally, self.kept_by_split, self.missing, labels) = blocks, facts
        if self.labels:
            self.labels.census, self.labels.codes = labels
        return True

    def _parse(self, layout: Layout) -> None:
        self.missing = np.zeros(len(layout.numeric_features) + len(layout.other_features), np.int64)
        self._blocks = self.shard.blocks()
        regrouper = Regrouper(_block_rows(layout), self._append)
        reader = Reader(self.shard, layout, self._job.input, self._job.model.dtype)
        for batch in reader:
            count = batch.features.rows
            labels = self.labels.read(batch) if self.labels else (np.zeros(count), np.zeros(count, np.int8))
            absent = np.empty((0, count))
            weights, keys = (absent if each is None else each[None] for each in (batch.weights, batch.keys))
            regrouper.add(batch.features.numbers, *labels, weights, keys, *batch.features.others)
        regrouper.flush()
        self.tally, self.kept_by_split = reader.tally, reader.kept_by_split

    def read(self, first_rows: Array, for_the_last_time: bool = False) -> Iterator[RawBlock]:
        """`first_rows` has, for each split of the job, the number of rows in all the splits before it."""
        ends = np.cumsum(self.kept_by_split)
        shifts = first_rows[[split.number for split in self.shard.splits]] - (ends - self.kept_by_split)
        done = 0
        for values, label_numbers, label_codes, weights, keys, packed in (
            self._blocks.drain() if for_the_last_time else self._blocks
        ):
            own = np.arange(done, done + len(label_codes))
            numbers = own + shifts[np.searchsorted(ends, own, "right")]
            row_weights = weights[0] if len(weights) else np.ones(len(own), values.dtype)
            features = Features(values, _unpack(packed))
            row_sides = self._sides(keys[0] if len(keys) else numbers)
            yield RawBlock(features, label_numbers, label_codes, row_weights, numbers, row_sides)
            done += len(own)

    def _sides(self, numbers: Array) -> Array:
        """The test rows are the same with and without a validation set."""
        row_sides = np.full(len(numbers), self.shard.subset)
        test, validation = self._job.held_out_shares()
        if self.shard.subset == train_test_split.TRAIN and test + validation:
            draws = train_test_split.draws(self._job.seed, numbers)
            row_sides[draws < test + validation] = train_test_split.VALIDATION
            row_sides[draws < test] = train_test_split.TEST
        return row_sides

    def _append(
        self, values: Array, numbers: Array, codes: Array, weights: Array, keys: Array, *others: pa.Array
    ) -> None:
        if (absent := np.isnan(values)).any():
            self.missing[: len(values)] += absent.sum(axis=1)
        self.missing[len(values) :] += np.array([column.null_count for column in others], np.int64)
        self._blocks.append(values, numbers, codes, weights, keys, _pack(others))


def _block_rows(layout: Layout) -> int:
    if layout.format == "libsvm":
        return min(1 << 14, layout.rows_in(_SPARSE_BLOCK_TEXT_BYTES))
    return max(1, _BLOCK_CELLS // (len(layout.numeric_features) + 8 * len(layout.other_features)))


def _pack(columns: tuple[pa.Array, ...]) -> Array:
    """Arrow columns as bytes, with each distinct text once."""
    if not columns:
        return np.empty(0, np.uint8)
    compact = [column.dictionary_encode() if column.type == pa.string() else column for column in columns]
    batch, sink = pa.record_batch(compact, names=[""] * len(compact)), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue().to_pybytes(), np.uint8)


def _unpack(packed: Array) -> list[pa.Array]:
    columns = pa.ipc.open_stream(pa.py_buffer(packed)).read_next_batch().columns if len(packed) else []
    return [
        column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in columns
    ]
