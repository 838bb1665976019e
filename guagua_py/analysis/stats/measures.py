"""The weight of evidence, IV, KS and PSI follow from the weights in a column's bins."""

import numpy as np

from guagua_py.arrays import Array

EMPTY_SHARE = 1e-4
"""In the PSI, a bin that a group leaves empty counts as this share of it."""


def evidence(negatives: Array, positives: Array, row_weight: float) -> tuple[Array, float]:
    """Return each bin's weight of evidence, and the information value.

    A class that a bin lacks counts there as half a row, of the mean `row_weight`. No other figure changes.
    """
    good = np.where(negatives > 0, negatives, row_weight / 2) / negatives.sum()
    bad = np.where(positives > 0, positives, row_weight / 2) / positives.sum()
    woe = np.where(negatives + positives > 0, np.log(good / bad), 0)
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
