"""A grown tree gets its leaf values from exact sums over each leaf's rows."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.ensemble import Tree
from guagua_py.learn.trees.layouts import FEATURE, LEAF

# A residual's bucket is its sign, and the exponent and three more bits of its magnitude as a float32.
_DROPPED_BITS = 20
_FIRST_MAGNITUDE = int(np.float32(2**-22).view(np.int32)) >> _DROPPED_BITS
_MAGNITUDES = 256
RESIDUAL_BUCKETS = 2 * _MAGNITUDES

_UPPER_EDGES = (np.arange(1, _MAGNITUDES + 1, dtype=np.int32) + _FIRST_MAGNITUDE << _DROPPED_BITS).view(
    np.float32
)
_EDGES = np.concatenate([-_UPPER_EDGES[::-1], [0], _UPPER_EDGES], dtype=np.float64)


def newton_steps(gradients: Array, hessians: Array, l1: float, l2: float) -> Array:
    absorbed = np.clip(gradients, -l1, l1)
    return np.asarray((absorbed - gradients) / np.maximum(hessians + l2, 1e-300))


def residual_histograms(residuals: Array, leaves: Array, weights: Array, leaf_count: int) -> Array:
    """Sum integer weights by leaf and by the bucket of the residual, whose unit is the label's spread."""
    magnitudes = np.abs(residuals).astype(np.float32).view(np.int32) >> _DROPPED_BITS
    magnitudes = np.clip(magnitudes - _FIRST_MAGNITUDE, 0, _MAGNITUDES - 1)
    buckets = _MAGNITUDES + np.where(residuals < 0, ~magnitudes, magnitudes)
    positions = leaves.astype(np.intp) * RESIDUAL_BUCKETS + buckets
    sums = np.bincount(positions, weights, leaf_count * RESIDUAL_BUCKETS)
    return sums.astype(np.int64).reshape(leaf_count, RESIDUAL_BUCKETS)


def residual_quantiles(histograms: Array, quantile: float) -> Array:
    """Return that quantile of each leaf's residuals, by interpolation within its bucket."""
    cumulative = histograms.cumsum(axis=1)
    wanted = quantile * cumulative[:, -1]
    buckets = np.count_nonzero(cumulative < wanted[:, None], axis=1)
    leaves = np.arange(len(histograms))
    share_above = (cumulative[leaves, buckets] - wanted) / np.maximum(histograms[leaves, buckets], 1)
    values = _EDGES[buckets + 1] - share_above * (_EDGES[buckets + 1] - _EDGES[buckets])
    return np.where(wanted > 0, values, 0)


def monotone_values(tree: Tree, directions: Array) -> Array:
    """Return the leaf values, clipped so that the tree rises or falls with each feature as it must.

    A constrained split's two sides are bounded by the middle of their mean values.
    """
    means = tree.side_sums(tree.values * tree.rows) / tree.side_sums(tree.rows)
    bounds = np.tile([-np.inf, np.inf], (len(tree.values), 1))
    for number, (leaf, feature) in enumerate(tree.splits[:, [LEAF, FEATURE]].tolist()):
        bounds[number + 1] = bounds[leaf]
        if directions[feature]:
            middle = np.clip(means[number], *bounds[leaf]).mean()
            lower, upper = (leaf, number + 1) if directions[feature] > 0 else (number + 1, leaf)
            bounds[lower, 1] = bounds[upper, 0] = middle
    return np.asarray(np.clip(tree.values, bounds[:, 0], bounds[:, 1]))
