"""Under `input.categories=target`, two more rounds choose the pairs and sum the labels of each cell.

A row with the weight 0 has no part in either. A search relies on that for the rows of a model's own fold.
"""

from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.stats.special_values import as_features
from guagua_py.data.table.encoders.target import FoldTables, Side, Statistic, TargetEncoder, has_statistic
from guagua_py.data.table.schema import Schema
from guagua_py.learn import target_statistics
from guagua_py.learn.target_statistics import SampledSide
from guagua_py.learn.trees import features
from guagua_py.learn.trees.layouts import row_keys
from guagua_py.learn.trees.thresholds import thresholds_around
from guagua_py.tabular.dataset import TrainingRows

_SAMPLE_CELLS = 1 << 23
_SAMPLE_ROWS = (1 << 12, 1 << 16)
_PAIR_BINS = (8, 64)
"""A number is tried in a pair with each of these counts of bins."""


class SampledBlock(TypedDict):
    numbers: Array
    categories: Array
    keys: Array
    addends: Array


def output_count(classes: int) -> int:
    """Return how many inputs each statistic has."""
    return len(features.averaged_labels(np.zeros(0), classes))


def sample_share(columns: Schema, training_rows: int) -> float:
    width = len(columns.mean) + len(columns.categories) + 2 * output_count(len(columns.classes))
    return float(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS)) / training_rows


def sampled_block(rows: TrainingRows, classes: int, seed: int) -> SampledBlock:
    kept = np.flatnonzero(rows.weights)
    largest = np.finfo(np.float32).max
    return SampledBlock(
        numbers=np.clip(rows.numbers[:, kept], -largest, largest).astype(np.float32),
        categories=np.array(rows.category_numbers, np.int16)[:, kept],
        keys=row_keys(rows.row_numbers[kept], seed),
        addends=_addends(rows, classes)[:, kept],
    )


def plan_statistics(columns: Schema, blocks: list[SampledBlock]) -> list[Statistic]:
    """Return the statistics of the single columns and of the best pairs, as yet without their tables."""
    encoder = _encoder_of(columns)
    planned = []
    for position, count in enumerate(columns.one_hot_counts):
        side = Side(position=position, thresholds=None)
        values = len(columns.categories[position])
        if has_statistic(values, count):
            planned.append(_unfitted([side], np.arange(values + 1)))
    if not any(len(block["keys"]) for block in blocks):
        return planned
    numbers = np.concatenate([block["numbers"] for block in blocks], axis=1)
    categories = list(np.concatenate([block["categories"] for block in blocks], axis=1))
    sides = [Side(position=position, thresholds=None) for position in range(len(categories))]
    sides += _binned_sides(columns, numbers)
    sampled = [
        SampledSide(
            encoder.numbers_of(side, numbers, categories).astype(np.int16),
            encoder.count_of(side),
            side["thresholds"] is None,
        )
        for side in sides
    ]
    keys = np.concatenate([block["keys"] for block in blocks])
    addends = np.concatenate([block["addends"] for block in blocks], axis=1)
    for pair in target_statistics.choose_pairs(sampled, keys, addends):
        planned.append(_unfitted([sides[n] for n in pair.sides], pair.cells))
    return planned


def sum_labels(
    blocks: Iterable[TrainingRows], columns: Schema, planned: list[Statistic], seed: int
) -> list[Array] | None:
    """Return each statistic's `sum_by_category`. A last cell holds the rows of all others."""
    encoder = _encoder_of(columns)
    totals: list[Array] = []
    for rows in blocks:
        categories = rows.category_numbers
        folds = row_keys(rows.row_numbers, seed) % features.FOLDS
        addends = _addends(rows, len(columns.classes))
        shape = (len(addends), features.FOLDS)
        totals = totals or [np.zeros((*shape, len(each["cells"]) + 1)) for each in planned]
        for statistic, total in zip(planned, totals, strict=True):
            slots = encoder.slots_of(statistic, rows.numbers, categories)
            # A block has far fewer rows than a table has cells, so np.bincount would be slower.
            places = folds.astype(np.intp) * total.shape[2] + slots
            for sums, own in zip(total, addends, strict=True):
                np.add.at(sums.reshape(-1), places, own)
    return totals or None


def fitted_entries(planned: list[Statistic], sums: list[Array], seed: int) -> dict[str, Any]:
    """Return the entries that the stored schema gains."""
    statistics = []
    folds = FoldTables(seed=seed, tables=[])
    for statistic, own in zip(planned, sums, strict=True):
        tables = target_statistics.tables_of(own)
        statistics.append(statistic | {"table": tables[0]})
        folds["tables"].append(tables[1:])
    return {"statistics": statistics, "_folds": folds}


def _encoder_of(columns: Schema) -> TargetEncoder:
    encoder = columns.encoders[-1]
    assert isinstance(encoder, TargetEncoder)
    return encoder


def _unfitted(sides: list[Side], cells: Array) -> Statistic:
    return Statistic(sides=sides, cells=cells.astype(np.int32), table=np.zeros((0, len(cells)), np.float32))


def _binned_sides(columns: Schema, numbers: Array) -> list[Side]:
    sides: list[Side] = []
    special = columns.special_values
    for position, column in enumerate(columns.features("number", "date")):
        codes = as_features(special.get(column.name, []), column, np.float32)
        for bins in _PAIR_BINS:
            thresholds = thresholds_around(codes, numbers[position], bins + 2 * len(codes))
            raw = thresholds[np.isfinite(thresholds)].astype(float) + column.offset
            side = Side(position=position, thresholds=raw.tolist())
            if len(raw) and side not in sides[-1:]:
                sides.append(side)
    return sides


def _addends(rows: TrainingRows, classes: int) -> Array:
    exposures = np.ones(len(rows)) if rows.exposures is None else rows.exposures
    labels = features.averaged_labels(rows.targets, classes)
    return target_statistics.addends_of(labels, rows.weights, exposures)
