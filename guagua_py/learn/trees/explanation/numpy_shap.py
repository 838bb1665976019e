"""This is the NumPy form of c/shap.c, with the same bits. shap.py derives it."""

from typing import Any, NamedTuple

import numpy as np

from guagua_py.arrays import Array, rows_at_once
from guagua_py.learn.trees.layouts import goes_left


class _Level(NamedTuple):
    """Each edge from the root to the present node has a level. The first level stands for no edge."""

    edge: Any
    cover: float
    follows: Array
    """This is true where a row takes all edges of the player so far."""
    products: Array
    """This and the sums have the shape (points, rows)."""
    sums: Array


def add_shap_values(
    by_feature: Array, rows: int, splits: Array, edges: Array, rule: Array, out: Array
) -> None:
    """Add a tree's SHAP values to `out`, of the shape (players, rows). `rule` has positions and weights."""
    length = rows_at_once(len(rule) * (1 + int(edges["depth"].max(initial=0))))
    for start in range(0, rows, length):
        block = slice(start, start + length)
        _walk_block(by_feature[:, block], splits, edges, rule, out[:, block])


def _walk_block(by_feature: Array, splits: Array, edges: Array, rule: Array, out: Array) -> None:
    shape = len(rule), out.shape[1]
    levels = [_Level(None, 1.0, np.ones(out.shape[1], bool), np.ones(shape), np.zeros(shape))]
    for edge in edges:
        while len(levels) > edge["depth"]:
            _ascend(levels, rule, out)
        is_left = goes_left(splits[edge["split"]])[by_feature[edge["feature"]]]
        _descend(levels, edge, is_left != edge["is_right"], rule)
    while len(levels) > 1:
        _ascend(levels, rule, out)


def _descend(levels: list[_Level], edge: Any, takes_edge: Array, rule: Array) -> None:
    earlier = levels[edge["earlier_depth"]]
    cover = edge["cover"]
    follows = earlier.follows & takes_edge
    t = rule[:, :1]
    before = t + earlier.cover * (1 - t)
    otherwise = np.where(earlier.follows, cover * (1 - t) / before, cover / earlier.cover)
    products = levels[-1].products * np.where(follows, (t + cover * (1 - t)) / before, otherwise)
    levels.append(_Level(edge, cover, follows, products, products * edge["value"]))


def _ascend(levels: list[_Level], rule: Array, out: Array) -> None:
    level = levels.pop()
    earlier = levels[level.edge["earlier_depth"]]
    t, weights = rule[:, :1], rule[:, 1:]
    before = (1 - earlier.cover) / (t + earlier.cover * (1 - t))
    if_follows = weights * ((1 - level.cover) / (t + level.cover * (1 - t)) - before)
    if_leaves = weights * (-1 / (1 - t) - before)
    total = sum(level.sums * np.where(level.follows, if_follows, if_leaves))  # in the order of the points
    out[level.edge["player"]] += total * earlier.follows
    levels[-1].sums[:] += level.sums
