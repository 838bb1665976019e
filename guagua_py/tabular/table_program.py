"""The base of programs on tables: typed rows in train, validation and test sets that spill to disk."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.files.shard import EmptyShard, FileShard
from guagua_py.data.rows.batch import Features
from guagua_py.data.rows.regroup import Regrouper
from guagua_py.data.table import train_test_split
from guagua_py.data.table.blocks import Block, BlockList
from guagua_py.data.table.raw_table import RawTable
from guagua_py.data.table.schema import Schema
from guagua_py.learn.kernels import Kernel
from guagua_py.tabular.survey import TableSurvey

_BLOCK_CELLS, _SPARSE_BLOCK_ROWS = 1 << 18, 1 << 14

log = logging.getLogger(__name__)

Pack = Callable[[int, Features, Array, Array], Block]
"""(side, features, targets, row weights) -> a block to keep"""


class Rows(NamedTuple):
    inputs: Any
    """Of shape (rows, inputs); for LIBSVM input, SciPy's CSR array."""
    targets: Array
    """A class's number, or the quantity."""
    weights: Array


class Dataset:
    """One shard's rows. `train`, `validation` and `test` give them block by block."""

    def __init__(self, shard: FileShard, columns: Schema) -> None:
        self._shard, self._columns = shard, columns
        self.stored = [shard.blocks() for _ in train_test_split.NAMES]
        self.rows = [0] * len(train_test_split.NAMES)
        self.weights = np.zeros(len(train_test_split.NAMES))
        self.label_mix = np.zeros(len(columns.classes) or 2, np.int64)
        """Training rows by class, or below and above the mean quantity."""

    @property
    def train(self) -> Iterator[Rows]:
        return self._read(train_test_split.TRAIN)

    @property
    def validation(self) -> Iterator[Rows]:
        return self._read(train_test_split.VALIDATION)

    @property
    def test(self) -> Iterator[Rows]:
        return self._read(train_test_split.TEST)

    def blocks(self) -> BlockList:
        """A new, empty list that shares the worker's memory budget."""
        return self._shard.blocks()

    def _read(self, side: int) -> Iterator[Rows]:
        for *inputs, targets, weights in self.stored[side]:
            yield Rows(self._columns.as_matrix(*inputs) if inputs[1:] else inputs[0], targets, weights)


class TableProgram(TableSurvey):
    """`data` is a `Dataset`, read as the `input.*` keys say. `predict` gets inputs like its blocks'."""

    reads_tables = True

    @cached_property
    def columns(self) -> Schema:
        """Has `input_names`, `input_count`, `task` and `classes`, from `prepare` and `start` onwards."""
        return Schema.from_value(self.schema["columns"])

    def fingerprint(self) -> str:
        return Kernel("numpy").fingerprint

    def prepare(self, data: RawTable, schema: Any) -> Dataset:
        columns = self.columns
        if columns.sparse_scale is None:
            return self._split(
                data,
                self._block_rows(),
                lambda _, features, *rest: (columns.encode_rows(features), *rest),
            )
        return self._split(
            data, _SPARSE_BLOCK_ROWS, lambda _, features, *rest: (*columns.encode_sparse(features), *rest)
        )

    def _block_rows(self) -> int:
        return max(64, _BLOCK_CELLS // self.columns.input_count)

    def _split(self, table: RawTable, block_rows: int, pack: Pack) -> Dataset:
        """Gives the raw columns up for blocks of rows, each of one side."""
        if not table.tally["kept"]:
            raise EmptyShard
        plan, dataset = self.schema["_plan"], Dataset(table.shard, self.columns)

        def keep(side: int, numbers: Array, targets: Array, weights: Array, *others: Any) -> None:
            dataset.stored[side].append(*pack(side, Features(numbers, list(others)), targets, weights))
            dataset.rows[side] += len(weights)
            dataset.weights[side] += weights.sum(dtype=np.float64)
            if side == train_test_split.TRAIN:
                kinds = targets if plan["classes"] else targets > plan["target_mean"]
                dataset.label_mix += np.bincount(kinds, minlength=len(dataset.label_mix))

        groups = [Regrouper(block_rows, partial(keep, side)) for side in range(len(train_test_split.NAMES))]
        used = self.columns.spans
        numeric = [n for n, column in enumerate(self.layout.numeric_features) if column.name in used]
        others = [n for n, column in enumerate(self.layout.other_features) if column.name in used]
        for rows, targets, shares in self._labelled(table, plan, for_the_last_time=True):
            numbers = rows.features.numbers
            features = Features(
                numbers if len(numeric) == len(numbers) else numbers[numeric],
                [rows.features.others[n] for n in others],
            )
            for side, group in enumerate(groups):
                chosen = np.flatnonzero((rows.sides == side) & (shares > 0))
                part = features.take(chosen)
                weights = (rows.weights[chosen] / shares[chosen]).astype(part.numbers.dtype)
                for _ in range(self.job.input.record_scale if len(chosen) else 0):
                    group.add(part.numbers, targets[chosen], weights, *part.others)
        for group in groups:
            group.flush()
        counts = zip(dataset.rows, train_test_split.NAMES, strict=True)
        told = [f"{rows:,} {name} rows" for rows, name in counts if rows or name != "validation"]
        log.info(f"shard {table.shard.index}: {', '.join(told)}")
        return dataset
