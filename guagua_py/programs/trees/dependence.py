"""Partial dependence is the mean prediction for some rows, once all have the same value in one column."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.trees.binning import NUMBER, Feature
from guagua_py.learn.trees.layouts import BinnedRows

if TYPE_CHECKING:
    from guagua_py.models.report.details import Dependence

_MOST_COLUMNS = 6
_MOST_NUMBERS = 24
_MOST_CATEGORIES = 12
_MOST_LINES = 4
_ROWS = (64, 256)
_ROWS_TIMES_TREES = 1 << 15


class _Grid(NamedTuple):
    values: list[float | str | None]
    """None is a missing number."""
    bins: dict[int, Array]
    """Each feature of the column has a bin for each value."""


def affordable_rows(model: gg.TreeModel) -> int:
    """Return how many rows to average over. Each is scored at most 150 times."""
    return int(np.clip(_ROWS_TIMES_TREES // max(1, len(model.ensemble.split_counts)), *_ROWS))


def partial_dependence(model: gg.TreeModel, by_feature: Array, weights: Array) -> list["Dependence"]:
    """Return the dependence on the columns with the most gain, over some dense, binned rows."""
    kinds = {column.name: column.kind for column in model.schema.columns}
    used = [name for name, share in model.gain_shares().items() if share > 0]
    found: list[Dependence] = []
    for name in used[:_MOST_COLUMNS]:
        grid = _grid_of(model, name)
        means = _mean_predictions(model, by_feature, weights, grid)
        found.append(
            {"column": name, "kind": kinds[name], "values": grid.values, "means": _lines(model, means)}
        )
    return found


def _grid_of(model: gg.TreeModel, name: str) -> _Grid:
    features = {n: model.binning[n] for n, column in enumerate(model.column_of_feature) if column == name}
    number, first = next(iter(features.items()))
    if first.kind == NUMBER:
        return _number_grid(model, number, first)
    commonest = model.schema.categories[first.source][:_MOST_CATEGORIES]
    bins = {n: feature.table[0, : len(commonest)] for n, feature in features.items()}
    return _Grid([spellings[0] for spellings in commonest], bins)


def _number_grid(model: gg.TreeModel, number: int, feature: Feature) -> _Grid:
    """The bins hold about equally many rows, so evenly spaced ones are quantiles, and leave out outliers."""
    schema = model.schema
    offset = schema.features("number", "date")[feature.source].offset
    cuts = feature.thresholds[1:-1].astype(np.float64) + offset
    value_of_bin = [schema.minimum[feature.source], *((cuts[:-1] + cuts[1:]) / 2).tolist()]
    value_of_bin.append(schema.maximum[feature.source])
    shares = (np.arange(_MOST_NUMBERS) + 0.5) / _MOST_NUMBERS
    chosen = np.unique((shares * (len(cuts) + 1)).astype(int))
    return _Grid([*(value_of_bin[n] for n in chosen), None], {number: np.append(chosen + 1, 0)})


def _mean_predictions(model: gg.TreeModel, by_feature: Array, weights: Array, grid: _Grid) -> Array:
    """Return the means in the shape (outputs, values). Any exposure is 1."""
    copies = np.tile(by_feature, len(grid.values))
    for feature, bins in grid.bins.items():
        copies[feature] = np.repeat(bins, len(weights))
    margins = np.repeat(model.bias[:, None], copies.shape[1], axis=1)
    model.ensemble.add_to(margins, BinnedRows(copies.shape[1], model.binning.offsets, copies))
    outputs = model.loss.outputs(model.raw_scores_of(margins)).reshape(len(margins), -1, len(weights))
    return np.asarray(np.average(outputs, axis=2, weights=weights))


def _lines(model: gg.TreeModel, means: Array) -> dict[str, list[float]]:
    """Name each output. Of many classes, keep those that the column moves most."""
    if model.task == "regression":
        return {"prediction": means[0].tolist()}
    labels = model.schema.classes[-len(means) :]
    most_moved = np.argsort(-np.ptp(means, axis=1), kind="stable")[:_MOST_LINES]
    return {labels[output]: means[output].tolist() for output in sorted(most_moved)}
