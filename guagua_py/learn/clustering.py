"""This module has the arithmetic of k-means. Points and centres are the rows of their arrays."""

import math

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.kernels import Kernel

_CENTRES_PER_PANEL = 16  # CENTRES_ABREAST in kernel.h
_DISTANCES_PER_CHUNK = 1 << 18
_MAX_RESTARTS = 30
_MULTIPLICATIONS_FOR_RESTARTS = 2e8
_MAX_LLOYD_STEPS = 50


def nearest(points: Array, centres: Array) -> Array:
    """Return the number of each point's nearest centre."""
    half_squared_norms = np.einsum("ij,ij->i", centres, centres) / 2
    chunk_rows = max(1, _DISTANCES_PER_CHUNK // len(centres))
    labels = np.empty(len(points), np.intp)
    for start in range(0, len(points), chunk_rows):
        chunk = slice(start, start + chunk_rows)
        # The nearest centre c has the largest x·c - |c|²/2.
        closeness = points[chunk] @ centres.T
        closeness -= half_squared_norms
        closeness.argmax(axis=1, out=labels[chunk])
    return labels


def squared_distances(points: Array, centres: Array, labels: Array) -> Array:
    """Return each point's squared distance from its centre, which is exactly zero if they are equal."""
    differences = centres.take(labels, axis=0)
    differences -= points
    return np.asarray(np.einsum("ij,ij->i", differences, differences), np.float64)


def sums_by_cluster(points: Array, weights: Array, labels: Array, k: int) -> Array:
    """Return the weighted sum of each cluster's points."""
    from scipy.sparse import csc_array

    membership = csc_array((weights, labels, np.arange(len(labels) + 1)), shape=(k, len(labels)))
    return np.asarray(membership @ points)


class Centres:
    """This class holds centres in the layout in which the kernel finds a point's nearest one fastest."""

    def __init__(self, centres: Array, kernel: Kernel) -> None:
        self._centres = np.ascontiguousarray(centres)
        self._kernel = kernel
        if kernel.name != "numpy":
            self.panels = _to_panels(centres)

    def assign(self, points: Array) -> tuple[Array, Array]:
        """Return each point's nearest centre, and its squared distance from it."""
        if self._kernel.name == "numpy":
            labels = nearest(points, self._centres)
            return labels, squared_distances(points, self._centres, labels)
        labels, distances, _, _ = self._kernel.nearest(points, self._centres, self.panels, None)
        return labels, distances.astype(np.float64)

    def sum_up(self, points: Array, weights: Array) -> tuple[Array, Array]:
        """Return the clusters' weighted sums, and their weights followed by the inertia."""
        if self._kernel.name != "numpy":
            _, _, sums, totals = self._kernel.nearest(points, self._centres, self.panels, weights)
            return sums, totals
        k = len(self._centres)
        labels, distances = self.assign(points)
        totals = np.append(np.bincount(labels, weights, k), distances @ weights)
        return sums_by_cluster(points, weights, labels, k), totals


def _to_panels(centres: Array) -> Array:
    """Transpose the centres in groups, each with -|c|²/2 as a last coordinate."""
    count, width = centres.shape
    padding = -count % _CENTRES_PER_PANEL
    padded = np.zeros((count + padding, width + 1), np.float32)
    padded[:count, :-1] = centres
    padded[count:, -1] = -np.inf  # so that no point chooses the padding
    with np.errstate(over="ignore"):  # the caller checks that the distances are finite
        padded[:count, -1] = np.square(centres, dtype=float).sum(axis=1) / -2
    panels = padded.reshape(-1, _CENTRES_PER_PANEL, width + 1)
    return np.ascontiguousarray(panels.swapaxes(1, 2))


def cluster(points: Array, weights: Array, k: int, random: np.random.Generator) -> Array:
    """Cluster a few distinct points in memory, and return the centres of the best of several runs."""

    def one_run() -> Array:
        return _lloyd(points, weights, _kmeans_plus_plus(points, weights, k, random))

    def inertia(centres: Array) -> float:
        return float(weights @ squared_distances(points, centres, nearest(points, centres)))

    affordable = _MULTIPLICATIONS_FOR_RESTARTS / (points.size * k)
    restarts = int(min(_MAX_RESTARTS, max(1, affordable)))
    return min((one_run() for _ in range(restarts)), key=inertia)


def _kmeans_plus_plus(points: Array, weights: Array, k: int, random: np.random.Generator) -> Array:
    """Choose the first centres by greedy k-means++, in which each is the best of a few draws."""
    squared_norms = np.einsum("ij,ij->i", points, points)
    draw_count = 2 + int(math.log(k))
    distances = np.full(len(points), np.inf)
    chances = weights.copy()
    chosen = []
    for _ in range(k):
        cumulative = np.cumsum(chances)
        draws = random.random(draw_count) * cumulative[-1]
        candidates = np.searchsorted(cumulative[:-1], draws, "right")
        to_candidates = squared_norms - 2 * points[candidates] @ points.T + squared_norms[candidates, None]
        # The lower bound leaves a chance to a point whose distance is lost to rounding.
        distances_if_chosen = np.clip(to_candidates, 1e-200, distances)
        best = (distances_if_chosen @ weights).argmin()
        chosen.append(candidates[best])
        distances = distances_if_chosen[best]
        chances = distances * weights
        chances[chosen] = 0
    return points[chosen]


def _lloyd(points: Array, weights: Array, centres: Array) -> Array:
    """Move the centres to their clusters' means until they stay where they are."""
    for _ in range(_MAX_LLOYD_STEPS):
        labels = nearest(points, centres)
        sizes = np.bincount(labels, weights, len(centres))[:, None]
        sums = sums_by_cluster(points, weights, labels, len(centres))
        means = np.divide(sums, sizes, out=centres.copy(), where=sizes > 0)
        if np.array_equal(means, centres):
            break
        centres = means
    return centres
