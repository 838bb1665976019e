"""A leak is a column that alone all but gives the label away, as one that is filled in afterwards does."""

from collections.abc import Iterator

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.layout import Layout
from guagua_py.data.stats.row_sample import RowSample

LEAK_SHARE = 0.97
"""A leak explains this share of the label's variance. A mushroom's odour explains 0.94 of its edibility."""

_BINS = 64
_ROWS_PER_BIN = 8
_FEWEST_TELLING_ROWS = 25
"""So many rows must differ from the commonest label."""


def find_leaks(sample: RowSample, layout: Layout, has_classes: bool) -> dict[str, float]:
    """Return the share of the label's variance that each leak explains, the largest first."""
    _, labels, counts = np.unique(sample["targets"], return_inverse=True, return_counts=True)
    if len(labels) - counts.max(initial=0) < _FEWEST_TELLING_ROWS:
        return {}
    # A quantity counts by its ranks, so that a few huge values neither hide a leak nor fake one.
    targets = labels if has_classes else (np.cumsum(counts) - counts / 2)[labels]
    total = _unexplained(np.zeros(len(labels), np.intp), targets, has_classes, 0.0)
    strata = labels if has_classes else np.zeros(len(labels), np.intp)
    columns = layout.numeric_features + layout.other_features
    leaks = {}
    for column, groups in zip(columns, _groups_by_column(sample, strata), strict=True):
        explained = 1 - _unexplained(groups, targets, has_classes, total / len(labels)) / total
        if explained >= LEAK_SHARE:
            leaks[column.name] = explained
    return dict(sorted(leaks.items(), key=lambda leak: -leak[1]))


def _groups_by_column(sample: RowSample, strata: Array) -> Iterator[Array]:
    """Yield each row's bin or category. A missing number sorts last, and so has a bin of its own."""
    numbers = sample["numbers"]
    stratum_count = strata.max() + 1
    edges = [np.full((len(numbers), 1), np.nan)]
    for stratum in range(stratum_count):
        # Each class's lowest value is an edge, so a threshold between two classes is met exactly.
        ordered = np.sort(numbers[:, strata == stratum], axis=1)
        step = max(_ROWS_PER_BIN, ordered.shape[1] * stratum_count // _BINS)
        edges.append(ordered[:, ::step])
    for values, own_edges in zip(numbers, np.sort(np.hstack(edges), axis=1), strict=True):
        # A value that spans several edges, such as the zero of an amount, is kept apart from the next.
        repeated = own_edges[1:][own_edges[1:] == own_edges[:-1]]
        all_edges = np.union1d(own_edges, np.nextafter(repeated, np.inf)) if len(repeated) else own_edges
        yield np.searchsorted(all_edges, values, "right")
    for cells in sample["texts"]:
        codes: dict[str, int] = {}
        yield np.array([codes.setdefault(cell, len(codes)) for cell in cells])


def _unexplained(groups: Array, targets: Array, has_classes: bool, variance: float) -> float:
    """Sum the unbiased variance within the groups over the rows. A lone row has the whole `variance`."""
    rows = np.bincount(groups)
    if has_classes:
        width = targets.max() + 1
        sums = np.bincount(groups * width + targets, minlength=len(rows) * width).reshape(-1, width)
        squares = rows
    else:
        sums = np.bincount(groups, targets)[:, None]
        squares = np.bincount(groups, np.square(targets))
    within = (rows * squares - np.square(sums).sum(axis=1)) / np.maximum(rows - 1, 1)
    return float(within.sum() + variance * np.count_nonzero(rows == 1))
