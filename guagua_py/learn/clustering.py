"""The arithmetic of k-means. Points and centres are rows."""

import math

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.kernels import Kernel

_ABREAST = 16  # as in kernel.h
_DISTANCES_AT_ONCE = 1 << 18
_MOST_TRIES, _MULTIPLICATIONS_FOR_TRIES, _MOST_STEPS = 30, 2e8, 50


def nearest(points: Array, centres: Array) -> Array:
    halved_squares = np.einsum("ij,ij->i", centres, centres) / 2
    step = max(1, _DISTANCES_AT_ONCE // len(centres))
    which = np.empty(len(points), np.intp)
    for start in range(0, len(points), step):
        closeness = points[start : start + step] @ centres.T
        closeness -= halved_squares
        closeness.argmax(axis=1, out=which[start : start + step])
    return which


def squared_distances(points: Array, centres: Array, which: Array) -> Array:
    """From the differences, so a point on its centre gets exactly zero."""
    gaps = centres.take(which, axis=0)
    gaps -= points
    return np.asarray(np.einsum("ij,ij->i", gaps, gaps), np.float64)


def sums_by_cluster(points: Array, weights: Array, which: Array, k: int) -> Array:
    from scipy.sparse import csc_array

    members = csc_array((weights, which, np.arange(len(which) + 1)), shape=(k, len(which)))
    return np.asarray(members @ points)


class Centres:
    """Centres in the form that finds a point's nearest soonest."""

    def __init__(self, centres: Array, kernel: Kernel) -> None:
        self._centres, self._kernel = np.ascontiguousarray(centres), kernel
        if kernel.name != "numpy":
            count, width = centres.shape
            filled = np.zeros((count + -count % _ABREAST, width + 1), np.float32)
            filled[:count, :-1], filled[:, -1] = centres, -np.inf
            with np.errstate(over="ignore"):  # the caller checks that the distances are finite
                filled[:count, -1] = np.square(centres, dtype=float).sum(axis=1) / -2
            self.panels = np.ascontiguousarray(filled.reshape(-1, _ABREAST, width + 1).swapaxes(1, 2))

    def assign(self, points: Array) -> tuple[Array, Array]:
        """Each point's nearest centre, and its squared distance from it."""
        if self._kernel.name == "numpy":
            which = nearest(points, self._centres)
            return which, squared_distances(points, self._centres, which)
        which, distances, *_ = self._kernel.nearest(points, self._centres, self.panels, None)
        return which, distances.astype(np.float64)

    def sum_up(self, points: Array, weights: Array) -> tuple[Array, Array]:
        """The clusters' sums; and their weights, followed by the weighted sum of squared distances."""
        if self._kernel.name != "numpy":
            *_, sums, totals = self._kernel.nearest(points, self._centres, self.panels, weights)
            return sums, totals
        (which, distances), k = self.assign(points), len(self._centres)
        totals = np.append(np.bincount(which, weights, k), distances @ weights)
        return sums_by_cluster(points, weights, which, k), totals


def cluster(points: Array, weights: Array, k: int, random: np.random.Generator) -> Array:
    """The best of several runs on a few distinct points in memory."""
    tries = int(min(_MOST_TRIES, max(1, _MULTIPLICATIONS_FOR_TRIES / (points.size * k))))
    runs = (_settle(points, weights, _spread_out(points, weights, k, random)) for _ in range(tries))
    return min(
        runs, key=lambda centres: weights @ squared_distances(points, centres, nearest(points, centres))
    )


def _spread_out(points: Array, weights: Array, k: int, random: np.random.Generator) -> Array:
    """Greedy k-means++: each centre is the best of a few draws."""
    squares = np.einsum("ij,ij->i", points, points)
    distances, chances, chosen = np.full(len(points), np.inf), weights.copy(), []
    for _ in range(k):
        ends = np.cumsum(chances)
        drawn = np.searchsorted(ends[:-1], random.random(2 + int(math.log(k))) * ends[-1], "right")
        options = np.clip(squares - 2 * points[drawn] @ points.T + squares[drawn, None], 1e-200, distances)
        best = (options @ weights).argmin()
        chosen.append(drawn[best])
        distances = options[best]
        chances = distances * weights
        chances[chosen] = 0
    return points[chosen]


def _settle(points: Array, weights: Array, centres: Array) -> Array:
    for _ in range(_MOST_STEPS):
        which = nearest(points, centres)
        sizes = np.bincount(which, weights, len(centres))[:, None]
        sums = sums_by_cluster(points, weights, which, len(centres))
        moved = np.divide(sums, sizes, out=centres.copy(), where=sizes > 0)
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres
