"""The columns are chosen on the master, from a bounded sample of the training rows.

A row with the weight 0 has no part in it. A search relies on that for the rows of a model's own fold.
"""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import LOG_LINK_LOSSES, Job
from guagua_py.data.stats.special_values import as_features
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, DataError
from guagua_py.learn.column_selection import ForwardSelection, bin_count
from guagua_py.learn.losses import DEFAULT_LOSSES, LossSetting, loss_for, weighted_quantile
from guagua_py.learn.trees.thresholds import thresholds_around
from guagua_py.tabular.dataset import TrainingRows

_SAMPLE_CELLS = 1 << 23
_SAMPLE_ROWS = (1 << 12, 1 << 16)
_MOST_CLASSES = 10
"""The rarer labels count as one."""
_ROBUST_LOSSES = ("absolute", "huber", "quantile")
_CLIPPED_SHARE = 0.02


class SelectionSample(TypedDict):
    """The rows run along the last axis."""

    numbers: Array
    categories: Array
    targets: Array
    weights: Array
    exposures: Array


def check_selection(job: Job, is_sparse: bool, inherited: Schema | None) -> None:
    top = job.select.top
    if top and is_sparse:
        raise ConfigError(
            "select.top is set, but LIBSVM input has no columns to choose from; "
            "leave it out, or save the input as CSV or Parquet"
        )
    if top and inherited and (count := len(inherited.features("number", "date", "category"))) > top:
        raise ConfigError(
            f"select.top is {top}, but the job keeps the {count} columns of model.init; leave it out"
        )


def sample_share(columns: Schema, training_rows: int) -> float:
    width = len(columns.mean) + len(columns.categories)
    return float(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS)) / training_rows


def sample_of(block: TrainingRows) -> SelectionSample:
    rows = block.take(np.flatnonzero(block.weights))
    largest = np.finfo(np.float32).max
    categories = rows.category_numbers
    return SelectionSample(
        numbers=np.clip(rows.numbers, -largest, largest).astype(np.float32),
        categories=np.array(categories, np.int32).reshape(len(categories), len(rows)),
        targets=rows.targets,
        weights=rows.weights,
        exposures=np.ones(len(rows)) if rows.exposures is None else rows.exposures,
    )


def dropped_columns(columns: Schema, blocks: list[SelectionSample], job: Job) -> list[str]:
    """Return the features that are not among the `select.top` most useful."""
    if not blocks:
        raise DataError("next to no training row has a weight; leave the others out with input.where")
    targets = np.concatenate([block["targets"] for block in blocks], dtype=np.float64)
    weights = np.concatenate([block["weights"] for block in blocks], dtype=np.float64)
    exposures = np.concatenate([block["exposures"] for block in blocks], dtype=np.float64)
    loss = DEFAULT_LOSSES[columns.task]
    outputs = 1
    if columns.task == "multiclass":
        commonest = np.argsort(-np.bincount(targets.astype(np.intp), weights), kind="stable")
        outputs = min(len(commonest), _MOST_CLASSES)
        targets = np.minimum(np.argsort(commonest), outputs - 1)[targets.astype(np.intp)].astype(np.float64)
    elif job.model.loss in LOG_LINK_LOSSES:
        loss = loss_for(LossSetting(name=job.model.loss, parameter=job.model.power), columns.task)
    elif job.model.loss in _ROBUST_LOSSES:
        lowest = weighted_quantile(targets, weights, _CLIPPED_SHARE)
        highest = weighted_quantile(targets, weights, 1 - _CLIPPED_SHARE)
        targets = targets.clip(lowest, highest) if lowest < highest else targets
    binned = _binned(columns, blocks)
    names = [column.name for column in columns.columns if column.role == "feature"]
    selection = ForwardSelection(loss, outputs, targets, weights, exposures)
    chosen = set(selection.choose([binned[name] for name in names], job.select.top or len(names)))
    return [name for position, name in enumerate(names) if position not in chosen]


def _binned(columns: Schema, blocks: list[SelectionSample]) -> dict[str, Array]:
    """Return each feature's bin for each row. Missing and special values have bins of their own."""
    categories = np.concatenate([block["categories"] for block in blocks], axis=1)
    binned = dict(zip((column.name for column in columns.features("category")), categories, strict=True))
    special = columns.special_values
    for position, column in enumerate(columns.features("number", "date")):
        values = np.concatenate([block["numbers"][position] for block in blocks])
        codes = as_features(special.get(column.name, []), column, np.float32)
        thresholds = thresholds_around(codes, values, bin_count(len(values)) + 2 * len(codes))
        ends = np.append(thresholds[np.isfinite(thresholds)], np.inf)
        binned[column.name] = np.searchsorted(ends, values).astype(np.uint16)  # NaN sorts after infinity
    return binned
