"""The edges of equal-frequency bins are short decimals, so that any tool puts a value in the same bin."""

from collections.abc import Iterator

import numpy as np

from guagua_py.arrays import Array

BIN_COUNT = 10

_PLAIN_DIGITS = 6
_ALL_DIGITS = 17
_SCORE_RESOLUTION = 1e-6


def column_edges(values: Array, offset: float) -> list[float]:
    """Return the rising edges for finite values, which are less their column's offset."""
    ordered = np.sort(values)
    cuts = _cuts(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, len(ordered))
    if not len(cuts):  # a constant column has a second bin, for larger values
        return [float(str(value)) + offset + 0.0 for value in ordered[:1]]
    return [_column_edge(ordered[cut - 1], ordered[cut], offset) for cut in cuts]


def score_edges(scores: Array) -> list[float]:
    """Return edges that keep away from the scores, whose last bits may depend on the rows beside them."""
    ordered = np.sort(scores).astype(np.float64)
    if not len(ordered):
        return []
    least_gap = _SCORE_RESOLUTION * (ordered[len(ordered) * 9 // 10] - ordered[len(ordered) // 10])
    cuts = _cuts(np.flatnonzero(np.diff(ordered) > least_gap) + 1, len(ordered))
    return [_score_edge(float(ordered[cut - 1]), float(ordered[cut])) for cut in cuts]


def _cuts(possible: Array, rows: int) -> Array:
    """Choose, among the positions where the sorted values change, the nearest to each quantile."""
    if len(possible) < BIN_COUNT:
        return possible
    quantiles = np.arange(1, BIN_COUNT) * rows / BIN_COUNT
    after = np.searchsorted(possible, quantiles).clip(1, len(possible) - 1)
    is_before_nearer = quantiles - possible[after - 1] <= possible[after] - quantiles
    return np.array(sorted(set(possible[after - is_before_nearer].tolist())))


def _column_edge(below: np.floating, above: np.floating, offset: float) -> float:
    as_feature = type(below)
    lower = float(below) + offset
    plain = float(f"{lower:.{_PLAIN_DIGITS}g}")
    if as_feature(plain - offset) == below:
        return plain + 0.0  # that turns -0.0 into 0.0
    middles = _roundings(float(below) / 2 + float(above) / 2 + offset)
    with np.errstate(over="ignore"):
        return next((edge for edge in middles if below <= as_feature(edge - offset) < above), lower)


def _score_edge(below: float, above: float) -> float:
    middle = below / 2 + above / 2
    return next(edge for edge in _roundings(middle) if abs(edge - middle) <= above / 4 - below / 4)


def _roundings(value: float) -> Iterator[float]:
    return (float(f"{value:.{digits}g}") for digits in range(1, _ALL_DIGITS + 1))
