"""A target statistic is the smoothed mean label of a cell: a category, or a pair of two columns' values.

Only sums and products are used here, without BLAS, so that every host chooses the same pairs.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from guagua_py.arrays import Array
from guagua_py.learn.trees.features import FOLDS, PRIOR_ROWS, sum_by_category, with_each_fold_left_out

MAX_PAIRS = 12
_MAX_CELLS = 1 << 17
"""The tables of all pairs together hold this many numbers."""
_MAX_CANDIDATES = 512
_SHORTLIST = 48
_MAX_SIDES = 64
_LEAST_SIGNIFICANCE = 25
"""It is a squared z-score. Out of fold, that of a useless pair has twice the usual variance."""
_ROUNDING = 1e-9


def addends_of(labels: Array, weights: Array, exposures: Array) -> Array:
    """Return what is summed by cell: whether a row counts, its weight, and its weighted labels.

    `labels` has the shape (outputs, rows). A mean is a label per exposure.
    """
    weights = weights.astype(np.float64)
    return np.vstack([weights > 0, weights * exposures, weights * labels])


def tables_of(sums: Array) -> Array:
    """Return standardised statistics in the shape (1 + folds, outputs, cells), from `sum_by_category`.

    The first table has all the labels, and each further one nothing of one fold. The last cell of the
    sums counts only towards the mean of all rows.
    """
    rows, weights, *labels = (with_each_fold_left_out(each) for each in sums)
    total_weights = weights.sum(axis=1, keepdims=True)
    prior_weights = PRIOR_ROWS * _ratio(total_weights, rows.sum(axis=1, keepdims=True))
    used_weights = weights[:, :-1]
    tables = []
    for summed in labels:
        means = _ratio(summed.sum(axis=1, keepdims=True), total_weights)
        statistics = _ratio(summed - weights * means, weights + prior_weights)[:, :-1]
        squares = (used_weights * statistics * statistics).sum(axis=1, keepdims=True)
        scales = np.sqrt(_ratio(squares, used_weights.sum(axis=1, keepdims=True)).clip(0))
        tables.append(_ratio(statistics, np.where(scales > _ROUNDING * np.abs(means), scales, 0)))
    return np.stack(tables, axis=1).astype(np.float32)


class SampledSide(NamedTuple):
    """A column gives each sampled row a number: that of its category, or of its bin."""

    numbers: Array
    size: int
    """The numbers are below this."""
    is_category: bool


class ChosenPair(NamedTuple):
    sides: tuple[int, int]
    cells: Array
    """These rising cells get a statistic. A cell is first number * second size + second number."""


def choose_pairs(sides: Sequence[SampledSide], keys: Array, addends: Array) -> list[ChosenPair]:
    """Choose, one after another, the pairs that explain most of what single columns leave of the label.

    The statistics are those of the other folds, so a pair gains nothing by learning rows by heart.
    """
    sample = _OutOfFold(keys, addends)
    outputs = len(sample.deviations)
    singles = _best_singles(sides, sample)
    residuals = sample.deviations
    for _ in range(2):
        for single in singles.values():
            residuals = _without(residuals, single)

    shortlist: list[tuple[float, tuple[int, int], Array]] = []
    for pair in _candidates(sides, list(singles))[: _MAX_CANDIDATES // outputs]:
        first, second = (singles[side] for side in pair)
        statistic = sample.statistic(_cells_of(sides, pair))
        novel = _without(_without(statistic, first), _without(second, first))
        shortlist.append((_gain(novel, residuals), pair, novel))
        shortlist.sort(key=lambda entry: -entry[0])
        del shortlist[max(1, _SHORTLIST // outputs) :]

    remaining = {pair: novel for _, pair, novel in shortlist}
    chosen: list[ChosenPair] = []
    room = _MAX_CELLS // outputs
    while remaining and room and len(chosen) < MAX_PAIRS:
        best = max(remaining, key=lambda pair: _gain(remaining[pair], residuals))
        novel = remaining.pop(best)
        if not _is_significant(novel, residuals):
            continue
        cells = _commonest(_cells_of(sides, best), max(1, room // 2))
        chosen.append(ChosenPair(best, cells))
        room -= len(cells)
        residuals = _without(residuals, novel)
        remaining = {pair: _without(other, novel) for pair, other in remaining.items()}
    return chosen


class _OutOfFold:
    """Its vectors have the shape (outputs, rows), and are scaled by the root of each row's weight."""

    def __init__(self, keys: Array, addends: Array) -> None:
        self._folds = (keys % FOLDS).astype(np.intp)
        weights = addends[1] / addends[1].mean()
        labels = addends[2:] / addends[1].mean()
        centred = labels - weights * (labels.sum(axis=1, keepdims=True) / weights.sum())
        largest = np.abs(centred).max()
        is_varied = largest > _ROUNDING * np.abs(labels).max()
        centred = centred / largest if is_varied else np.zeros_like(centred)
        self._addends = np.vstack([weights, centred])
        self._roots = np.sqrt(weights)
        self.deviations = _ratio(centred, self._roots).astype(np.float32)

    def statistic(self, cells: Array) -> Array:
        count = int(cells.max()) + 1
        if count * FOLDS > len(cells):
            numbered = pa.array(cells).dictionary_encode()
            cells, count = numbered.indices.to_numpy(), len(numbered.dictionary)
        by_fold = sum_by_category(cells, count, self._folds, self._addends)
        own_fold = by_fold.reshape(len(by_fold), -1).take(self._folds * count + cells, axis=1)
        others = by_fold.sum(axis=1).take(cells, axis=1) - own_fold
        return np.asarray(others[1:] / (others[0] + PRIOR_ROWS) * self._roots, np.float32)


def _best_singles(sides: Sequence[SampledSide], sample: _OutOfFold) -> dict[int, Array]:
    """Return the statistics of the sides that tell most by themselves, the best first, by their numbers."""
    gains = [_gain(sample.statistic(side.numbers), sample.deviations) for side in sides]
    ranked = sorted(range(len(sides)), key=lambda n: -gains[n])
    room = max(2, _MAX_SIDES // len(sample.deviations))
    kept = [n for n in ranked if sides[n].is_category][:room]
    kept += [n for n in ranked if not sides[n].is_category][:room]
    return {n: sample.statistic(sides[n].numbers) for n in ranked if n in kept}


def _candidates(sides: Sequence[SampledSide], ranked: list[int]) -> list[tuple[int, int]]:
    """Return the pairs with a category, those of the best sides first."""
    ranks = sorted(combinations(range(len(ranked)), 2), key=sum)
    pairs = [(min(ranked[a], ranked[b]), max(ranked[a], ranked[b])) for a, b in ranks]
    return [(a, b) for a, b in pairs if sides[a].is_category or sides[b].is_category]


def _cells_of(sides: Sequence[SampledSide], pair: tuple[int, int]) -> Array:
    first, second = (sides[side] for side in pair)
    return np.asarray(first.numbers.astype(np.int64) * second.size + second.numbers)


def _commonest(cells: Array, count: int) -> Array:
    distinct, rows = np.unique(cells, return_counts=True)
    return np.sort(distinct[np.argsort(-rows, kind="stable")[:count]])


def _gain(vectors: Array, residuals: Array) -> float:
    """Return how much the squared error falls. A statistic that points the wrong way is only noise."""
    products = _dot(vectors, residuals).clip(0)
    return float(_ratio(products * products, _dot(vectors, vectors)).sum())


def _is_significant(vectors: Array, residuals: Array) -> bool:
    terms = vectors * residuals
    products = terms.sum(axis=1, keepdims=True).clip(0)
    squared_scores = _ratio(products * products, _dot(terms, terms))
    return bool(squared_scores.sum() > _LEAST_SIGNIFICANCE + len(vectors) - 1)


def _without(vectors: Array, directions: Array) -> Array:
    """Take out of each output's vector what lies along its direction."""
    return np.asarray(vectors - directions * _ratio(_dot(vectors, directions), _dot(directions, directions)))


def _dot(left: Array, right: Array) -> Array:
    return np.asarray((left * right).sum(axis=1, keepdims=True))


def _ratio(above: Array, below: Array) -> Array:
    """Divide, and give 0 where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.inf))
