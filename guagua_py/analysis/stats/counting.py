"""After the survey, one round counts each shard's rows by bin, by label and by group."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from guagua_py.analysis.stats import binning, correlation, distinct, periods
from guagua_py.analysis.stats.binning import BinPlan
from guagua_py.arrays import Array
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.stats.special_values import as_features
from guagua_py.data.table.raw_table import RawBlock
from guagua_py.data.table.train_test_split import SURVEY, draws
from guagua_py.program import add_up
from guagua_py.tabular.row_plan import PlannedBlock, RowPlan

MAX_CLASSES = 100
"""A label with more classes gets no figures by class."""


class CountRequest(TypedDict):
    rows: RowPlan
    bins: list[BinPlan]
    """The numbers and dates come first, and then the categories."""
    hashed: list[int]
    """The survey could not count the distinct values of the columns at these places."""
    sample_share: float
    by_year: bool


class GroupSums(TypedDict):
    totals: Array
    """They are the rows, the weight times the exposure, and the weighted label."""
    weights: Array


class BinTotals(TypedDict):
    """The last axis of each array runs over the bins of all columns, one column after another."""

    rows: Array
    weights: Array
    """Both have a row for each class, or else just one."""
    labels: Array
    """A quantity has two rows: the weighted labels less their mean, and the weight times the exposure."""
    squares: float
    groups: dict[str, GroupSums]


class ShardCounts(TypedDict):
    sums: BinTotals
    hashes: list[Array]
    sampled_numbers: list[Array]
    sampled_categories: list[Array]


class BinCounter:
    def __init__(self, layout: Layout, request: CountRequest, by: Column | None, seed: int) -> None:
        self._layout = layout
        self._request = request
        self._by = by
        self._seed = seed
        self._plans = request["bins"]
        self._widths = [binning.bin_count(plan) for plan in self._plans]
        self._classes = len(request["rows"]["classes"])

    def count(self, blocks: Iterable[PlannedBlock]) -> ShardCounts | None:
        total = None
        for block, targets, _ in blocks:
            bins = self._bins_of(block)
            sampled = draws(self._seed, block.row_numbers, SURVEY) < self._request["sample_share"]
            of_categories = bins[len(block.features.numbers) :][: correlation.MAX_CATEGORIES]
            counts = ShardCounts(
                sums=self._sums(block, targets, bins),
                hashes=[self._hashes(block, place) for place in self._request["hashed"]],
                sampled_numbers=[self._sampled_numbers(block, sampled)],
                sampled_categories=[of_categories[:, sampled]],
            )
            if total:
                total = merge_counts(total, counts, self._by)
            else:
                total = counts
                total["hashes"] = [distinct.smallest(distinct.NO_HASHES, each) for each in counts["hashes"]]
        return total

    def _bins_of(self, block: RawBlock) -> Array:
        numbers = zip(block.features.numbers, self._layout.numeric_features, self._plans, strict=False)
        categories = zip(block.features.others, self._plans[len(block.features.numbers) :], strict=True)
        bins = [binning.bin_numbers(*each) for each in numbers]
        return np.stack(bins + [binning.bin_categories(*each) for each in categories])

    def _sums(self, block: RawBlock, targets: Array, bins: Array) -> BinTotals:
        weights = block.weights.astype(np.float64)
        exposed = weights if block.features.exposures is None else weights * block.features.exposures
        has_classes = 0 < self._classes <= MAX_CLASSES
        classes = targets if has_classes else np.zeros(len(weights), np.intp)
        class_count = self._classes if has_classes else 1
        rows = self._by_bin(bins, classes, class_count, None)
        is_weighted = self._layout.with_role("weight") is not None
        sums = BinTotals(
            rows=rows,
            weights=self._by_bin(bins, classes, class_count, weights) if is_weighted else rows.astype(float),
            labels=np.zeros((0, rows.shape[1])),
            squares=0.0,
            groups={},
        )
        if self._layout.with_role("label") and not self._classes:
            centred = targets - self._request["rows"]["target_mean"]
            sums["labels"] = np.vstack(
                [self._by_bin(bins, classes, 1, each) for each in (weights * centred, exposed)]
            )
            sums["squares"] = float((weights * np.square(centred)).sum())
        if self._by:
            names, codes = periods.group_codes(
                block.features, self._layout, self._by, self._request["by_year"]
            )
            by_group = self._by_bin(bins, codes, len(names), weights)
            terms = (np.ones(len(weights)), weights if self._classes else exposed, weights * targets)
            totals = np.column_stack([np.bincount(codes, each) for each in terms])
            for name, own_totals, own_weights in zip(names, totals, by_group, strict=True):
                sums["groups"][name] = GroupSums(totals=own_totals, weights=own_weights)
        return sums

    def _by_bin(self, bins: Array, codes: Array, code_count: int, weights: Array | None) -> Array:
        """Sum the weights, or count the rows, in the shape (codes, bins of all columns)."""
        codes = codes.astype(np.intp)
        tables = [
            np.bincount(codes * width + own, weights, code_count * width).reshape(code_count, width)
            for own, width in zip(bins, self._widths, strict=True)
        ]
        return np.hstack(tables)

    def _hashes(self, block: RawBlock, place: int) -> Array:
        numbers = block.features.numbers
        if place < len(numbers):
            return distinct.hash_numbers(numbers[place])
        return distinct.hash_texts(block.features.others[place - len(numbers)])

    def _sampled_numbers(self, block: RawBlock, sampled: Array) -> Array:
        """A special code is no quantity, so it counts as missing."""
        numbers = block.features.numbers[: correlation.MAX_NUMBERS, sampled]
        for values, column, plan in zip(numbers, self._layout.numeric_features, self._plans, strict=False):
            if plan["codes"]:
                values[np.isin(values, as_features(plan["codes"], column, values.dtype))] = np.nan
        return numbers


def merge_counts(left: ShardCounts, right: ShardCounts, by: Column | None) -> ShardCounts:
    sums: BinTotals = add_up(left["sums"], right["sums"])
    if by:
        periods.refuse_too_many(sums["groups"], by)
    return ShardCounts(
        sums=sums,
        hashes=[distinct.smallest(*pair) for pair in zip(left["hashes"], right["hashes"], strict=True)],
        sampled_numbers=left["sampled_numbers"] + right["sampled_numbers"],
        sampled_categories=left["sampled_categories"] + right["sampled_categories"],
    )
