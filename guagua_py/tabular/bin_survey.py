"""Optimal bins take two more rounds: one samples the numbers, and one counts the labels in each pre-bin.

A row with the weight 0 has no part in either. A search relies on that for the rows of a model's own fold.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.stats.special_values import as_features
from guagua_py.data.table.encoders.number import NumberEncoding
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, DataError
from guagua_py.learn.scorecard import evidence, optimal_bins
from guagua_py.learn.scorecard.evidence import NEGATIVES, ColumnBins, Grouping
from guagua_py.learn.scorecard.pre_bins import round_cuts
from guagua_py.tabular.dataset import TrainingRows

_SAMPLE_CELLS = 1 << 22
_SAMPLE_ROWS = (1 << 12, 1 << 16)
_WOE_DECIMALS = 6
"""An export that writes nine digits then holds the same levels."""


def check_binary(columns: Schema, setting: str) -> None:
    if columns.task != "binary":
        raise ConfigError(
            f"{setting} needs a label of two classes, but the task is {columns.task}; leave it out"
        )


def sample_share(columns: Schema, training_rows: int) -> float:
    return float(np.clip(_SAMPLE_CELLS // max(1, len(columns.mean)), *_SAMPLE_ROWS)) / training_rows


def sampled_numbers(rows: TrainingRows) -> Array:
    largest = np.finfo(np.float32).max
    return np.asarray(np.clip(rows.numbers[:, rows.weights > 0], -largest, largest), np.float32)


def pre_bins(columns: Schema, names: Sequence[str], sample: list[Array]) -> list[Grouping]:
    """Return the fine bins of these columns, in which each slot stands alone."""
    numbers = np.concatenate([np.empty((len(columns.mean), 0), np.float32), *sample], axis=1)
    special = columns.special_values
    found = {}
    for column, values in zip(columns.features("number", "date"), numbers, strict=True):
        codes = special.get(column.name, [])
        cuts = round_cuts(values[~np.isin(values, as_features(codes, column, np.float32))], column.offset)
        slots = list(range(len(cuts) + 2 + len(codes)))
        found[column.name] = Grouping(name=column.name, cuts=cuts, special=codes, bin_of_slot=slots)
    for encoder in columns.category_encoders:
        slots = list(range(len(encoder.categories) + 1))
        found[encoder.name] = Grouping(name=encoder.name, cuts=[], special=[], bin_of_slot=slots)
    return [found[name] for name in names]


def count_slots(blocks: Iterable[TrainingRows], columns: Schema, bins: list[Grouping]) -> Array | None:
    """Return the counts of all the columns' slots, side by side."""
    finders = columns.slots_of(bins)
    total = None
    for block in blocks:
        rows = block.take(np.flatnonzero(block.weights))
        targets = rows.targets.astype(np.intp)
        weights = None if (rows.weights == 1).all() else rows.weights.astype(np.float64)
        counts = [
            evidence.count_labels(slots.of(rows.features), len(own["bin_of_slot"]), targets, weights)
            for slots, own in zip(finders, bins, strict=True)
        ]
        total = np.hstack(counts) if total is None else total + np.hstack(counts)
    return total


def with_counts(bins: Sequence[Grouping], total: Array) -> list[ColumnBins]:
    if not total[NEGATIVES:].any(axis=1).all():
        raise DataError(
            "the training rows with a weight all have the same label, so no bin has a weight of evidence; "
            "give rows of both labels"
        )
    ends = np.cumsum([len(each["bin_of_slot"]) for each in bins])
    return [
        ColumnBins(**each, counts=evidence.merged(counts, each["bin_of_slot"]))
        for each, counts in zip(bins, np.split(total, ends[:-1], axis=1), strict=True)
    ]


def optimized(columns: Schema, fine: list[ColumnBins], monotone: Mapping[str, int]) -> list[ColumnBins]:
    directions = {name.lower(): direction for name, direction in monotone.items()}
    encoders = {encoder.name: encoder for encoder in columns.category_encoders}
    found = []
    for each in fine:
        name = each["name"]
        if name in encoders:
            slot = encoders[name].number_of("")
            missing_slot = slot if slot < len(encoders[name].categories) else None
            found.append(optimal_bins.group_categories(name, each["counts"], missing_slot))
        else:
            found.append(optimal_bins.bin_number(each, each["counts"], directions.get(name.lower(), 0)))
    return found


def woe_encodings(columns: Schema, bins: list[ColumnBins]) -> list[NumberEncoding]:
    encodings = []
    for unfitted, own in zip(columns.numbers, bins, strict=True):
        levels = evidence.weights_of_evidence(own["counts"])[own["bin_of_slot"]].round(_WOE_DECIMALS)
        encodings.append(unfitted | {"knots": own["cuts"], "levels": levels.tolist()})
    return encodings
