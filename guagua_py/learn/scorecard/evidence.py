"""A bin's weight of evidence (WoE) and information value (IV) follow from its counts.

Counts have the shape (3, ...): the rows, and the weights of those with the negative and the positive label.
"""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.kernels import log

ROWS, NEGATIVES, POSITIVES = range(3)

_FEWEST_ROWS = 20
_SHARE_OF_A_SMALL_TABLE = 0.05


class Grouping(TypedDict):
    """A column's values fall into slots, and each slot belongs to a bin.

    A number's slots are for a missing value, for the values up to each cut, for those above all cuts, and
    for each special value. A category column's slots are its categories, and a last one for all others.
    """

    name: str
    cuts: list[float]
    special: list[float]
    bin_of_slot: list[int]


class ColumnBins(Grouping):
    counts: Array
    """The training rows have these counts in each bin."""


def count_labels(slots: Array, slot_count: int, targets: Array, weights: Array | None) -> Array:
    """Return each slot's counts. Without `weights`, every row has the weight 1."""
    cells = slots + slot_count * targets
    rows = np.bincount(cells, minlength=2 * slot_count).reshape(2, -1)
    by_label = rows if weights is None else np.bincount(cells, weights, 2 * slot_count).reshape(2, -1)
    return np.vstack([rows.sum(axis=0), by_label], dtype=np.float64)


def merged(counts: Array, groups: Array | list[int]) -> Array:
    """Return the counts of groups, given each slot's group."""
    return np.array([np.bincount(groups, own) for own in counts])


def fewest_rows(totals: Array) -> float:
    """Fewer rows than this are no evidence."""
    return min(_FEWEST_ROWS, _SHARE_OF_A_SMALL_TABLE * float(totals[ROWS]))


def lacks_a_label(counts: Array) -> Array:
    return np.asarray((counts[NEGATIVES] <= 0) | (counts[POSITIVES] <= 0))


def weights_of_evidence(counts: Array, totals: Array | None = None) -> Array:
    """Return ln(share of the negatives / share of the positives), which is high where the risk is low.

    A bin that lacks a label gets one more row, divided between the labels as the whole column is.
    """
    totals = counts.sum(axis=1) if totals is None else totals
    one_row = np.where(lacks_a_label(counts), 1 / totals[ROWS], 0)
    negatives = counts[NEGATIVES] / totals[NEGATIVES] + one_row
    positives = counts[POSITIVES] / totals[POSITIVES] + one_row
    return np.where(counts[ROWS] >= fewest_rows(totals), log(negatives / positives), 0.0)


def information_values(counts: Array, totals: Array | None = None) -> Array:
    """Return each bin's part of its column's IV."""
    totals = counts.sum(axis=1) if totals is None else totals
    differences = counts[NEGATIVES] / totals[NEGATIVES] - counts[POSITIVES] / totals[POSITIVES]
    return np.asarray(differences * weights_of_evidence(counts, totals))


def chance_information(totals: Array) -> float:
    """Return the IV that a further bin gains on average if the column says nothing about the label."""
    mean_weight = (totals[NEGATIVES] + totals[POSITIVES]) / totals[ROWS]
    return float(mean_weight / totals[NEGATIVES] + mean_weight / totals[POSITIVES])
