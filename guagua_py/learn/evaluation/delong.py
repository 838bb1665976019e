"""The variance of an AUC, or of the difference of two, comes from the rows' placements.

See DeLong, DeLong and Clarke-Pearson (1988). A positive row's placement is the share of the negative rows
that score lower, and a negative row's the share of the positive ones that score higher. Both average the AUC.
"""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn import score_histogram
from guagua_py.learn.evaluation import means
from guagua_py.learn.histogram import Histogram


class Placements:
    """It places rows among all those of a score histogram. A tie counts as half."""

    def __init__(self, ranking: Histogram) -> None:
        self._ranking = ranking
        weights = ranking["weights"]
        totals = np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)
        negatives_below, positives_below = (np.cumsum(weights, axis=1) - weights / 2) / totals
        self._by_label = np.stack([1 - positives_below, negatives_below])

    def of(self, scores: Array, targets: Array) -> Array:
        bins = score_histogram.bins_of(self._ranking, scores)
        return np.asarray(self._by_label[targets.astype(np.intp), bins])


def sums_of(placements: Array, targets: Array, weights: Array) -> Array:
    """Sum up the placements of each label, or the differences between two models' placements."""
    by_label = [targets == 0, targets == 1]
    return np.stack([means.sums_of(weights[own], {"": placements[own]})[""] for own in by_label])


def interval(centre: float | None, sums: Array, low: float = 0.0) -> list[float] | None:
    if centre is None:
        return None
    return means.interval(centre, sum(map(means.variance, sums)), low, 1.0)
