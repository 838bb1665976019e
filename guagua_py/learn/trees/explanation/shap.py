"""TreeSHAP divides a row's margin among players, each of which owns some features.

The values are the exact path-dependent ones of Lundberg et al., "Consistent Individualized Feature
Attribution for Tree Ensembles" (2018): where a player is absent, a row takes both sides of its splits, in
the shares of the training rows.

On the path to a leaf, let z be the product of those shares over a player's edges, let o be 1 if the row
takes all of these edges and otherwise 0, and let f(t) = o t + z (1 - t). Shapley's weights are integrals
of powers of t and 1 - t. So the leaf gives the player its value times the integral, from 0 to 1, of
(o - z) / f times the product of all players' f. That is a polynomial, which Gauss-Legendre quadrature
integrates exactly with a point for every two players.

The products are built on the way down the tree, and summed over the leaves on the way up. A player's later
edge takes back what its earlier edge gives to the same leaves. A row thus costs edges times points.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.ensemble import Ensemble, Tree
from guagua_py.learn.trees.kernels import kernel
from guagua_py.learn.trees.layouts import EDGE, FEATURE, BinnedRows


class _TreePaths(NamedTuple):
    splits: Array
    edges: Array
    rule: Array


class TreeShap:
    """It lists the trees' edges once, and then explains any number of rows."""

    def __init__(self, ensemble: Ensemble, outputs: int, player_of_feature: Array) -> None:
        self._features = np.unique(ensemble.splits[:, FEATURE])
        self._paths = []
        self.means = np.zeros(outputs)
        """The trees of each output add up to this on average over their training rows."""
        for number, tree in enumerate(ensemble.trees()):
            edges, most_players = _edges_of(tree, player_of_feature)
            edges["feature"] = np.searchsorted(self._features, edges["feature"])
            self._paths.append(_TreePaths(tree.splits, edges, _gauss_legendre((most_players + 1) // 2)))
            self.means[number % outputs] += np.average(tree.values, weights=tree.rows)

    def add_to(self, values: Array, bins: BinnedRows) -> None:
        """Add the rows' SHAP values to float64 of the shape (outputs, players, rows)."""
        by_feature = _bins_of(self._features, bins)
        for number, paths in enumerate(self._paths):
            kernel.add_shap_values(by_feature, bins.rows, *paths, values[number % len(values)])


def _edges_of(tree: Tree, player_of_feature: Array) -> tuple[Array, int]:
    """Return a tree's edges in depth-first order, and the most players that any path has."""
    children = tree.children().tolist()
    side_rows = tree.side_sums(tree.rows)
    shares = (side_rows / side_rows.sum(axis=1, keepdims=True)).tolist()
    features = tree.splits[:, FEATURE].tolist()
    players = player_of_feature[features].tolist()
    values = tree.values.tolist()
    edges = []
    most_players = 1
    # An entry has a split, its side, its depth, and the depth and cover of each player's last edge above it.
    waiting: list[tuple[int, int, int, dict[int, tuple[int, float]]]] = []
    if children:
        waiting = [(0, 1, 1, {}), (0, 0, 1, {})]
    while waiting:
        split, side, depth, last_edges = waiting.pop()
        player, child = players[split], children[split][side]
        earlier_depth, earlier_cover = last_edges.get(player, (0, 1.0))
        cover = earlier_cover * shares[split][side]
        value = values[~child] if child < 0 else 0.0
        edges.append((split, side, features[split], player, depth, earlier_depth, cover, value))
        if child >= 0:
            below = last_edges | {player: (depth, cover)}
            waiting += [(child, 1, depth + 1, below), (child, 0, depth + 1, below)]
        else:
            most_players = max(most_players, len(last_edges) + (player not in last_edges))
    return np.array(edges, EDGE), most_players


@cache
def _gauss_legendre(points: int) -> Array:
    """Return a row for each point, with its position and its weight in an integral from 0 to 1."""
    positions, weights = np.polynomial.legendre.leggauss(points)
    return np.column_stack([(positions + 1) / 2, weights / 2])


def _bins_of(features: Array, bins: BinnedRows) -> Array:
    """Return the bins of some features, which rise, in the shape (features, rows)."""
    if not len(bins.starts):
        return np.asarray(bins.by_feature[features])
    by_feature = np.repeat(bins.zero_bins[features, None], bins.rows, axis=1)
    rows = np.repeat(np.arange(bins.rows), np.diff(bins.starts))
    owners = np.searchsorted(bins.offsets, bins.positions, "right") - 1
    is_wanted = np.isin(owners, features)
    stored_bins = bins.positions - bins.offsets[owners]
    by_feature[np.searchsorted(features, owners[is_wanted]), rows[is_wanted]] = stored_bins[is_wanted]
    return by_feature
