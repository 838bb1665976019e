"""Rows are counted between round scores, for the tables of calibration, cut-offs and score distributions.

A histogram says about where the scores lie, and a second pass counts the rows exactly.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.histogram import Histogram, values_of

BAND_SHARES = tuple(tenths / 10 for tenths in range(1, 10))
APPROVED_SHARES = (*BAND_SHARES[:5], 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)

_SHARE_TOLERANCE = 0.002
"""An edge may move by this share of the rows, for the sake of being a round number."""
_DISTRIBUTION_BINS = 20
_DISTRIBUTION_ENDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)

TableRow = dict[str, float | None]


class TableEdges(TypedDict):
    """Each table has its rising edges. A row whose score is an edge lies above it."""

    bands: list[float]
    cutoffs: list[float]
    distribution: list[float]


class ScoreTables(TypedDict, total=False):
    """A quantity has only bands."""

    bands: list[TableRow]
    cutoffs: list[TableRow]
    distribution: list[TableRow]


class ScoreQuantiles:
    """`output_of` turns the histogram's raw scores into probabilities or quantities."""

    def __init__(self, ranking: Histogram, output_of: Callable[[Array], Array]) -> None:
        weights = ranking["weights"].sum(axis=0)
        has_weight = weights > 0
        self._scores = output_of(values_of(ranking["keys"][has_weight]).astype(np.float64))
        self._shares = np.cumsum(weights[has_weight]) / weights.sum()

    def edges(self, is_binary: bool, threshold: float | None) -> TableEdges:
        if not is_binary:
            return {"bands": self._round_edges(BAND_SHARES), "cutoffs": [], "distribution": []}
        cutoffs = {*self._round_edges(APPROVED_SHARES), *([threshold] if threshold else [])}
        nearly_highest = self._scores[self._position(0.995)]
        end = next(end for end in _DISTRIBUTION_ENDS if end >= nearly_highest)
        even = [round(end * n / _DISTRIBUTION_BINS, 9) for n in range(1, _DISTRIBUTION_BINS)]
        return {"bands": self._round_edges(BAND_SHARES), "cutoffs": sorted(cutoffs), "distribution": even}

    def _round_edges(self, shares: Iterable[float]) -> list[float]:
        """Return scores below which about these shares of the rows lie. Equal scores stay together."""
        edges = set()
        for share in shares:
            tolerance = min(_SHARE_TOLERANCE, (1 - share) / 20)
            last = self._position(share + tolerance)
            first = min(self._position(share - tolerance), last - 1)
            if first >= 0:
                edges.add(_roundest(float(self._scores[first]), float(self._scores[last])))
        return sorted(edges)

    def _position(self, share: float) -> int:
        return int(np.searchsorted(self._shares[:-1], share))


def _roundest(low: float, high: float) -> float:
    """Return a number of few digits between the two, and as far from either as that allows."""
    if not (low < high and math.isfinite(high - low)):
        return high if math.isfinite(high) else low
    middle = low / 2 + high / 2
    first_digit = -math.ceil(math.log10(max(abs(low), abs(high))))
    candidates = (round(middle, digits) for digits in range(first_digit, first_digit + 17))
    margin = (high - low) / 100  # the histogram has the scores only as float32
    return next((each for each in candidates if low + margin < each < high - margin), high)


def count_rows(edges: TableEdges, scores: Array, targets: Array, weights: Array) -> Array:
    """Return the rows, and the sums of their weights, scores and labels, between all the tables' edges."""
    all_edges = _all_edges(edges)
    bins = np.searchsorted(all_edges, scores, side="right")
    weights = weights.astype(np.float64)
    figures = (weights > 0, weights, weights * scores, weights * targets)
    return np.stack([np.bincount(bins, own, len(all_edges) + 1) for own in figures])


def tables(edges: TableEdges, sums: Array, is_binary: bool) -> ScoreTables:
    found: ScoreTables = {"bands": _bands(edges["bands"], _between(edges["bands"], edges, sums))}
    if is_binary:
        found["cutoffs"] = _cutoffs(edges["cutoffs"], _between(edges["cutoffs"], edges, sums))
        even = edges["distribution"]
        found["distribution"] = _distribution(even, _between(even, edges, sums))
    return found


def _all_edges(edges: TableEdges) -> Array:
    return np.unique([*edges["bands"], *edges["cutoffs"], *edges["distribution"]])


def _between(own: Sequence[float], edges: TableEdges, sums: Array) -> Array:
    """Return the sums between the edges of one table."""
    starts = np.searchsorted(_all_edges(edges), own, side="right")
    return np.add.reduceat(sums, [0, *starts], axis=1)


def _bands(edges: Sequence[float], sums: Array) -> list[TableRow]:
    bounds = pairwise([None, *edges, None])
    return [
        {
            "from": low,
            "below": high,
            "rows": int(rows),
            "share": weight / float(sums[1].sum()),
            "predicted": scores / weight,
            "observed": labels / weight,
        }
        for (low, high), (rows, weight, scores, labels) in zip(bounds, sums.T.tolist(), strict=True)
        if rows
    ]


def _cutoffs(edges: Sequence[float], sums: Array) -> list[TableRow]:
    """A row is approved if it scores below the cut-off, and bad if its label is the positive one."""
    *below, (_, all_weight, _, all_bad) = np.cumsum(sums, axis=1).T.tolist()
    return [
        {
            "cutoff": edge,
            "approval_rate": weight / all_weight,
            "bad_rate_approved": _share(bad, weight),
            "bad_rate_declined": _share(all_bad - bad, all_weight - weight),
            "bad_declined": _share(all_bad - bad, all_bad),
        }
        for edge, (_, weight, _, bad) in zip(edges, below, strict=True)
    ]


def _distribution(edges: Sequence[float], sums: Array) -> list[TableRow]:
    positives = sums[3]
    negatives = sums[1] - positives
    bounds = pairwise([0.0, *edges, None])
    return [
        {
            "from": low,
            "below": high,
            "negatives": _share(negative, negatives.sum()),
            "positives": _share(positive, positives.sum()),
        }
        for (low, high), negative, positive in zip(bounds, negatives, positives, strict=True)
    ]


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None
