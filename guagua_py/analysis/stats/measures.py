"""The weight of evidence, IV, KS and PSI follow from the weights in a column's bins."""

import numpy as np

from guagua_py.arrays import Array

EMPTY_SHARE = 1e-4
"""In the PSI, a bin that a group leaves empty counts as this share of it."""


def evidence(negatives: Array, positives: Array, rows: int) -> tuple[Array, float]:
    """Return each bin's weight of evidence, and the information value.

    A bin that lacks a label gets one more row, divided between the labels as all the `rows` are. Half a row
    of the lacking label would make a small bin without a rare event look risky.
    """
    one_row = np.where((negatives > 0) & (positives > 0), 0, 1 / rows)
    good = negatives / negatives.sum() + one_row
    bad = positives / positives.sum() + one_row
    woe = np.log(good / bad)
    return woe, float(((good - bad) * woe).sum())


def kolmogorov_smirnov(negatives: Array, positives: Array) -> float:
    """Return the largest gap between the two classes' cumulative shares, over the bins in their order."""
    return float(np.abs(np.cumsum(negatives / negatives.sum() - positives / positives.sum())).max())


def stability_index(overall: Array, of_group: Array) -> float | None:
    if not of_group.any():
        return None
    is_used = overall > 0
    expected = overall[is_used] / overall.sum()
    found = np.where(of_group > 0, of_group / of_group.sum(), EMPTY_SHARE)[is_used]
    return float(((found - expected) * np.log(found / expected)).sum())


def explained_share(weights: Array, sums: Array, squares: float) -> float | None:
    """Return the share of the label's variance that lies between the bins.

    `sums` has the bins' weighted labels, in a row for each class or one for a quantity. `squares` is their
    weighted sum of squares over all rows.
    """
    of_the_mean = np.square(sums.sum(axis=1)).sum() / weights.sum()
    if squares - of_the_mean <= squares * 1e-12:
        return None
    is_used = weights > 0
    of_the_bins = (np.square(sums[:, is_used]) / weights[is_used]).sum()
    return float(np.clip((of_the_bins - of_the_mean) / (squares - of_the_mean), 0, 1))
