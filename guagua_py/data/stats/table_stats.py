"""The statistics of all feature columns are measured and merged together, as plain values that can travel.

NumPy works on all numeric columns at once here. `ColumnStats` is the view of one column.
"""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.layout import Layout
from guagua_py.data.formats.libsvm import sparse_parts
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats import categories, moments
from guagua_py.data.stats.categories import Counts
from guagua_py.data.stats.moments import Moments
from guagua_py.learn import histogram
from guagua_py.learn.histogram import Histogram

MAX_HISTOGRAM_BINS = 4096

_TABLE_ENTRIES_PER_VALUE = 16


class IndexMaxima(TypedDict):
    """A sparse column has the largest magnitude of each index that it uses."""

    indices: Array
    magnitudes: Array


class Distributions(TypedDict):
    """These cost a sort of every column, so they are measured only on request."""

    rows_by_label: Array
    histograms: list[Histogram]
    counts_by_label: list[list[Counts]]
    """The outer list runs over the category columns, and the inner one over the labels."""


class TableStats(TypedDict):
    rows: int
    numbers: Moments
    categories: list[Counts]
    sparse: IndexMaxima | None
    distributions: Distributions | None


def measure(features: Features, layout: Layout) -> TableStats:
    stats: TableStats = {
        "rows": features.rows,
        "numbers": moments.measure(features.numbers),
        "categories": [],
        "sparse": None,
        "distributions": None,
    }
    if layout.is_sparse:
        _, indices, values = sparse_parts(features.others[0])
        stats["sparse"] = _index_maxima(indices, np.abs(values))
    else:
        stats["categories"] = [categories.count_values(column) for column in features.others]
    return stats


def measure_distributions(
    features: Features, layout: Layout, labels: Array, label_count: int
) -> Distributions:
    """Count each column's values by label. `labels` has each row's class number, from 0."""
    has_label = labels == np.arange(label_count)[:, None]
    histograms = []
    for column in features.numbers:
        is_present = ~np.isnan(column)
        keys = histogram.keys_of(column[is_present])
        histograms.append(histogram.build(keys, has_label[:, is_present], MAX_HISTOGRAM_BINS))
    category_columns = [] if layout.is_sparse else features.others
    return {
        "rows_by_label": has_label.sum(axis=1),
        "histograms": histograms,
        "counts_by_label": [
            [categories.count_values(column.filter(rows)) for rows in has_label]
            for column in category_columns
        ],
    }


def merge(left: TableStats, right: TableStats, max_categories: int) -> TableStats:
    """Merge the statistics of two sets of rows. This reuses the memory of `left`."""
    left["rows"] += right["rows"]
    left["numbers"] = moments.merge(left["numbers"], right["numbers"])
    left["categories"] = merge_each(left["categories"], right["categories"], max_categories)
    if left["sparse"] and right["sparse"]:
        indices = np.concatenate([left["sparse"]["indices"], right["sparse"]["indices"]])
        magnitudes = np.concatenate([left["sparse"]["magnitudes"], right["sparse"]["magnitudes"]])
        left["sparse"] = _index_maxima(indices, magnitudes)
    if left["distributions"] and right["distributions"]:
        left["distributions"] = _merge_distributions(
            left["distributions"], right["distributions"], max_categories
        )
    return left


def merge_each(left: list[Counts], right: list[Counts], max_categories: int) -> list[Counts]:
    return [categories.merge_counts(a, b, max_categories) for a, b in zip(left, right, strict=True)]


def _merge_distributions(left: Distributions, right: Distributions, max_categories: int) -> Distributions:
    histograms = zip(left["histograms"], right["histograms"], strict=True)
    counts = zip(left["counts_by_label"], right["counts_by_label"], strict=True)
    return {
        "rows_by_label": left["rows_by_label"] + right["rows_by_label"],
        "histograms": [histogram.merge(a, b) for a, b in histograms],
        "counts_by_label": [merge_each(a, b, max_categories) for a, b in counts],
    }


def _index_maxima(indices: Array, magnitudes: Array) -> IndexMaxima:
    width = int(indices.max(initial=0)) + 1
    if width <= _TABLE_ENTRIES_PER_VALUE * len(indices):  # a table of all indices saves a sort
        by_index = np.full(width, -1.0)
        np.maximum.at(by_index, indices, magnitudes)
        distinct = np.flatnonzero(by_index >= 0)
        return {"indices": distinct.astype(indices.dtype), "magnitudes": by_index[distinct]}
    distinct, which = np.unique(indices, return_inverse=True)
    largest = np.zeros(len(distinct))
    np.maximum.at(largest, which, magnitudes)
    return {"indices": distinct, "magnitudes": largest}
