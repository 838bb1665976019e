"""A shard's raw columns are given up, block by block, for a `Dataset`."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.shard import EmptyShard
from guagua_py.data.rows.batch import Features
from guagua_py.data.rows.regroup import Regrouper, as_optional_row, from_optional_row
from guagua_py.data.table import train_test_split
from guagua_py.data.table.raw_table import RawTable
from guagua_py.data.table.schema import Schema
from guagua_py.data.table.train_test_split import NAMES, SURVEY, TRAIN
from guagua_py.tabular.dataset import Dataset, Pack, TrainingRows, Unpack
from guagua_py.tabular.row_plan import RowPlan, planned_blocks

log = logging.getLogger(__name__)


class DatasetBuilder:
    def __init__(self, layout: Layout, columns: Schema, plan: RowPlan, job: Any) -> None:
        self._columns = columns
        self._plan = plan
        self._job = job
        # The survey may have left features out since the rows were parsed.
        self._numeric = [n for n, each in enumerate(layout.numeric_features) if each.name in columns.spans]
        self._others = [n for n, each in enumerate(layout.other_features) if each.name in columns.spans]

    def build(self, table: RawTable, pack: Pack, block_rows: int, unpack: Unpack | None) -> Dataset:
        if not table.read_counts["kept"]:
            raise EmptyShard
        dataset = Dataset(table.shard, self._columns, unpack)
        groups = [Regrouper(block_rows, partial(self._keep, dataset, pack, subset)) for subset in NAMES]
        for block, targets, shares in planned_blocks(
            table, self._plan, self._job.seed, for_the_last_time=True
        ):
            features = self._used_features(block.features)
            for subset, group in enumerate(groups):
                chosen = np.flatnonzero((block.subsets == subset) & (shares > 0))
                if not len(chosen):
                    continue
                part = features.take(chosen)
                weights = (block.weights[chosen] / shares[chosen]).astype(part.numbers.dtype)
                row_numbers = block.row_numbers[chosen]
                exposures = as_optional_row(part.exposures, part.rows)
                for _ in range(self._job.input.record_scale):
                    group.add(part.numbers, row_numbers, targets[chosen], weights, exposures, *part.others)
        for group in groups:
            group.flush()
        _log_row_counts(table.shard.index, dataset)
        return dataset

    def training_rows(self, table: RawTable, share: float) -> Iterator[TrainingRows]:
        """Yield about this share of the training rows, and leave the table as it is."""
        for block, targets, shares in planned_blocks(table, self._plan, self._job.seed):
            is_chosen = (block.subsets == TRAIN) & (shares > 0)
            if share < 1:
                is_chosen &= train_test_split.draws(self._job.seed, block.row_numbers, SURVEY) < share
            chosen = np.flatnonzero(is_chosen)
            if len(chosen):
                part = self._used_features(block.features.take(chosen))
                weights = (block.weights[chosen] / shares[chosen]).astype(part.numbers.dtype)
                numbers = block.row_numbers[chosen]
                yield TrainingRows(self._columns, part, "train", numbers, targets[chosen], weights)

    def _used_features(self, features: Features) -> Features:
        numbers = features.numbers
        if len(self._numeric) < len(numbers):
            numbers = numbers[self._numeric]
        return Features(numbers, [features.others[n] for n in self._others], features.exposures)

    def _keep(
        self,
        dataset: Dataset,
        pack: Pack,
        subset: str,
        numbers: Array,
        row_numbers: Array,
        targets: Array,
        weights: Array,
        exposures: Array,
        *others: Any,
    ) -> None:
        dataset.row_counts[subset] += len(weights)
        dataset.total_weights[subset] += float(weights.sum(dtype=np.float64))
        if subset == "train":
            groups = targets if self._plan["classes"] else targets > self._plan["target_mean"]
            dataset.label_counts += np.bincount(groups, minlength=len(dataset.label_counts))
        features = Features(numbers, list(others), from_optional_row(exposures))
        rows = TrainingRows(self._columns, features, subset, row_numbers, targets, weights)
        dataset.stored[subset].append(*pack(rows))


def _log_row_counts(shard: int, dataset: Dataset) -> None:
    counts = dataset.row_counts.items()
    told = [f"{rows:,} {subset} rows" for subset, rows in counts if rows or subset != "validation"]
    log.info(f"shard {shard}: {', '.join(told)}")
