"""A grower chooses one tree's splits from the histograms of its leaves, many leaves at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.binning import CATEGORY, Binning
from guagua_py.learn.trees.kernels import kernel
from guagua_py.learn.trees.layouts import (
    FEATURE,
    LEAF,
    ORDERED,
    ROW_COUNT,
    SPLIT_WIDTH,
    TOTAL,
    UNORDERED,
    UNUSED,
    SplitRules,
)

_CATEGORY_SMOOTHING_ROWS = 10
_CATEGORY_MIN_ROWS = 10
_CATEGORY_PENALTY = 0.5
_SHARE_TO_SPLIT = 0.7
"""Where no leaf has the expected gain, one is split if it has this much of an equal share of the gain."""
_DRAWS_AT_ONCE = 1024


class TreeLimits(NamedTuple):
    leaves: int
    depth: int
    min_rows: int
    l1: float
    l2: float
    largest_step: float
    node_column_fraction: float
    directions: Array
    """Each feature has 1 or -1 here if the tree must rise or fall with it, and else 0."""


@dataclass(slots=True)
class _Leaf:
    number: int
    depth: int
    lowest: float
    highest: float
    histogram: Array = field(init=False)
    split: Array = field(init=False)
    """The fields from here on describe the leaf's best split."""
    gain: float = 0.0
    middle_value: float = 0.0
    is_left_smaller: bool = True


def search_kinds(binning: Binning) -> Array:
    return np.where(binning.kinds == CATEGORY, UNORDERED, ORDERED).astype(np.int8)


def samples_of(kinds: Array, fraction: float, random: np.random.Generator) -> Iterator[Array]:
    """Yield the features' kinds again and again, each time with all but a random share unused."""
    if fraction == 1:
        yield from itertools.repeat(kinds)
    last = math.ceil(fraction * np.count_nonzero(kinds)) - 1
    while True:
        draws = random.random((1 + _DRAWS_AT_ONCE // len(kinds), len(kinds))) + (kinds == UNUSED)
        yield from kinds * (draws <= np.partition(draws, last)[:, [last]])


class Grower:
    """Give it the histograms of the leaves in `wanted` until there are none. The first is the root's.

    `scales` made the derivatives integers. `noise` is the gain that a split of pure noise has on average.
    `least_gain` is that of the tree before, or infinite.
    """

    def __init__(
        self,
        binning: Binning,
        limits: TreeLimits,
        kinds: Array,
        scales: tuple[float, float],
        noise: float,
        least_gain: float,
        random: np.random.Generator,
    ) -> None:
        self._binning = binning
        self._limits = limits
        self._kinds = samples_of(kinds, limits.node_column_fraction, random)
        self._fixed_rules = (1 / scales[0], 1 / scales[1], limits.l1, limits.l2)
        self._category_penalty = _CATEGORY_PENALTY * noise
        self._expected_least_gain = least_gain
        self._found_gains: list[float] = []
        root = _Leaf(0, 0, -limits.largest_step, limits.largest_step)
        self._waiting: list[tuple[_Leaf, _Leaf | None]] = [(root, None)]
        """Of two new leaves, the smaller waits for its histogram. The larger still has their parent's."""
        self._candidates: list[_Leaf] = []
        self._splits: list[Array] = []
        self.gains: list[float] = []

    @property
    def wanted(self) -> Array:
        return np.array([leaf.number for leaf, _ in self._waiting], np.intp)

    @property
    def wanted_count(self) -> int:
        return len(self._waiting)

    @property
    def splits(self) -> Array:
        return np.array(self._splits, np.int32).reshape(-1, SPLIT_WIDTH)

    @property
    def least_gain(self) -> float:
        """A split needed about this gain to be among the best, and will again in the next tree."""
        splits = self._limits.leaves - 1
        return sorted(self._found_gains)[-splits] if len(self._found_gains) >= splits else 0.0

    def grow(self, histograms: Array) -> None:
        """Take the histograms of the wanted leaves, which this changes, and split the best leaves."""
        for (smaller, larger), histogram in zip(self._waiting, histograms, strict=True):
            if self._binning.is_sparse:
                self._add_zeros(histogram)
            smaller.histogram = histogram
            self._search(smaller)
            if larger:
                larger.histogram -= histogram
                self._search(larger)
        self._waiting = []
        while self._candidates and not self._waiting:
            for leaf in self._take_best_candidates():
                self._split(leaf)
            if len(self._splits) + 1 == self._limits.leaves:
                self._waiting = []
                self._candidates = []

    def _add_zeros(self, histogram: Array) -> None:
        firsts = self._binning.offsets[:-1]
        stored = np.add.reduceat(histogram[:, :TOTAL], firsts, axis=1)
        histogram[:, firsts + self._binning.zero_bins] += histogram[:, [TOTAL]] - stored

    def _search(self, leaf: _Leaf) -> None:
        limits = self._limits
        histogram = leaf.histogram
        rows = histogram.item(ROW_COUNT)
        if rows < 2 * limits.min_rows:
            return
        # Histograms hold no counts, so a side's rows are estimated from its share of the hessian.
        hessian = histogram.item(TOTAL) & 0xFFFFFFFF if len(histogram) == 1 else histogram.item(TOTAL)
        per_row = hessian / rows
        rules = SplitRules(
            *self._fixed_rules,
            max(1, (limits.min_rows - 0.5) * per_row),
            leaf.lowest,
            leaf.highest,
            _CATEGORY_SMOOTHING_ROWS * per_row,
            max(1, (min(limits.min_rows, _CATEGORY_MIN_ROWS) - 0.5) * per_row),
            self._category_penalty,
        )
        leaf.split = np.empty(SPLIT_WIDTH, np.int32)
        leaf.gain, left_value, right_value, left_share = kernel.best_split(
            histogram, self._binning.offsets, next(self._kinds), limits.directions, rules, leaf.split
        )
        leaf.middle_value = (left_value + right_value) / 2
        leaf.is_left_smaller = left_share <= 0.5
        if leaf.gain:
            self._candidates.append(leaf)
            self._found_gains.append(leaf.gain)

    def _take_best_candidates(self) -> list[_Leaf]:
        """Take the leaves that growing one leaf at a time would very likely split too."""
        splits_left = self._limits.leaves - 1 - len(self._splits)
        ranked = sorted(self._candidates, key=lambda leaf: (-leaf.gain, leaf.number))[:splits_left]
        least_gain = self._expected_least_gain
        if self._limits.leaves >= 1 << self._limits.depth:
            least_gain = 0
        elif ranked[0].gain < least_gain:
            least_gain = _SHARE_TO_SPLIT * math.fsum(leaf.gain for leaf in ranked) / splits_left
        count = sum(leaf.gain >= least_gain for leaf in ranked)
        self._candidates = ranked[count:]
        return ranked[:count]

    def _split(self, parent: _Leaf) -> None:
        parent.split[LEAF] = parent.number
        self._splits.append(parent.split)
        self.gains.append(parent.gain)
        if parent.depth + 1 == self._limits.depth:
            return
        left = _Leaf(parent.number, parent.depth + 1, parent.lowest, parent.highest)
        right = _Leaf(len(self._splits), parent.depth + 1, parent.lowest, parent.highest)
        direction = self._limits.directions[parent.split[FEATURE]]
        if direction:
            lower, upper = (left, right) if direction > 0 else (right, left)
            lower.highest = upper.lowest = parent.middle_value
        smaller, larger = (left, right) if parent.is_left_smaller else (right, left)
        larger.histogram = parent.histogram
        self._waiting.append((smaller, larger))
