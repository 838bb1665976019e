"""A sample of the rows, and the labels summed by category, decide the features that trees can split."""

from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.binning import CATEGORY, NUMBER, STATISTIC, Feature
from guagua_py.learn.trees.kernels import kernel
from guagua_py.learn.trees.layouts import MAX_BINS
from guagua_py.learn.trees.thresholds import thresholds_around, thresholds_for, thresholds_of_sample

FOLDS = 8
"""A training row's target statistics come from the labels of the other folds."""
FEW_CATEGORIES = 8
"""A column with more categories than this also gets target statistics."""
MAX_STATISTIC_CLASSES = 32
PRIOR_ROWS = 20
"""A statistic is drawn towards the mean of all rows, as if it had this many more with that mean."""

_STATISTIC_BINS = 32
_SPARSE_ROWS_PER_BIN = 16


def number_features(sample: Array, max_bins: int) -> list[Feature]:
    """Return a feature for each numeric column. The sample has the shape (columns, rows)."""
    return [Feature(NUMBER, n, thresholds_of_sample(column, max_bins)) for n, column in enumerate(sample)]


def feature_with_codes(source: int, column: Array, codes: Array, max_bins: int) -> Feature:
    """Return the feature of a numeric column that has special values."""
    return Feature(NUMBER, source, thresholds_around(codes.astype(np.float32), column, max_bins))


def sparse_features(sample: Any, max_bins: int, min_rows: int) -> list[Feature]:
    """Return a feature for each index that has `min_rows` values in a SciPy array.

    An index with few values gets few bins, so that a histogram is smaller than the sample.
    """
    rows = sample.shape[0]
    order = np.argsort(sample.indices, kind="stable")
    values = sample.data[order]
    indices, starts, counts = np.unique(sample.indices[order], return_index=True, return_counts=True)
    is_common = counts >= min_rows
    features = []
    for index, start, count in np.column_stack([indices, starts, counts])[is_common].tolist():
        bins = min(max_bins, 2 + count // _SPARSE_ROWS_PER_BIN)
        thresholds = thresholds_of_sample(values[start : start + count], bins, zeros=rows - count)
        features.append(Feature(NUMBER, index, thresholds))
    return features


def averaged_labels(targets: Array, classes: int) -> Array:
    """Return what the target statistics are the means of: the label, or whether it is each class."""
    if classes <= 2:
        return targets[None]
    with_statistics = classes if classes <= MAX_STATISTIC_CLASSES else 0
    return np.asarray(targets == np.arange(with_statistics)[:, None])


def sum_by_category(categories: Array, count: int, keys: Array, addends: Array) -> Array:
    """Sum each row of `addends` by fold and category, in the shape (addends, folds, categories)."""
    cells = keys % FOLDS * count + categories
    sums = [np.bincount(cells, each, FOLDS * count) for each in addends]
    return np.reshape(sums, (len(addends), FOLDS, count))


def category_features(source: int, sums: Array) -> list[Feature]:
    """Return a category column's features, from `sum_by_category` of ones, weights and weighted targets."""
    rows, weights, *targets = sums
    count = rows.shape[1]
    # The categories come commonest first. The last one is all other values, which count as missing.
    own_bins = min(count - 1, MAX_BINS - 1)
    table = np.zeros((1, count), np.uint8)
    table[0, :own_bins] = np.arange(1, own_bins + 1)
    features = [Feature(CATEGORY, source, np.zeros(1 + max(own_bins, 1), np.float32), table)]
    if count - 1 > FEW_CATEGORIES:
        features += [_statistic_feature(source, rows.sum(axis=0), weights, each) for each in targets]
    return features


def _statistic_feature(source: int, rows: Array, weights: Array, targets: Array) -> Feature:
    """Bin each category's mean target, drawn towards the mean of all rows."""
    prior_weight = PRIOR_ROWS * weights.sum() / rows.sum()
    deviations = targets - weights * (targets.sum() / weights.sum())
    means = (with_each_fold_left_out(deviations) / (with_each_fold_left_out(weights) + prior_weight)).astype(
        np.float32
    )
    values, which = np.unique(means[0], return_inverse=True)
    thresholds = thresholds_for(values, np.bincount(which, np.maximum(rows, 1)), _STATISTIC_BINS)
    table = np.empty(means.shape, np.uint8)
    kernel.bin_values(means, thresholds, table)
    return Feature(STATISTIC, source, thresholds, table)


def with_each_fold_left_out(by_fold: Array) -> Array:
    """Return the total over the folds, and below it the total without each fold."""
    total = by_fold.sum(axis=0)
    return np.vstack([total, total - by_fold])
