"""A dynamic programme joins neighbouring pre-bins into the bins with the most information value."""

from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.scorecard import evidence
from guagua_py.learn.scorecard.evidence import NEGATIVES, POSITIVES, ROWS, ColumnBins, Grouping
from guagua_py.learn.scorecard.pre_bins import PRE_BINS

MIN_BIN_SHARE = 0.02
MIN_BIN_ROWS = 50
_MIN_SHARE_OF_A_SMALL_TABLE = 0.05
_RARE_SHARE = 0.001

_CHANCE_COST = 1.0
_SHARE_COST = 0.002
"""A bin must add more IV than this many times what chance does, and than this share of the column's."""
_TURN_CHANCE_COST = 8.0
_TURN_SHARE_COST = 0.05
"""A peak or a valley must beat the best monotone bins in the same two ways."""


class Intervals(NamedTuple):
    value: float
    """It is the IV, less the cost of the bins."""
    starts: list[int]
    """Each bin starts at this pre-bin."""


def bin_number(pre_bins: Grouping, counts: Array, direction: int) -> ColumnBins:
    """Bin a number whose risk rises (1), falls (-1) or takes the shape that the rows bear out (0)."""
    cuts = pre_bins["cuts"]
    starts = _best_starts(counts[:, 1 : len(cuts) + 2], counts.sum(axis=1), direction)
    intervals = np.searchsorted(starts, np.arange(len(cuts) + 1), "right") - 1
    special = list(range(len(starts), len(starts) + len(pre_bins["special"])))
    missing = len(starts) + len(special)
    return ColumnBins(
        name=pre_bins["name"],
        cuts=[cuts[start - 1] for start in starts[1:]],
        special=pre_bins["special"],
        bin_of_slot=[missing, *range(len(starts)), *special],
        counts=evidence.merged(counts, [missing, *intervals.tolist(), *special]),
    )


def group_categories(name: str, counts: Array, missing_slot: int | None) -> ColumnBins:
    """Group categories of like risk, the safest first. Rare and unseen ones count as one category."""
    totals = counts.sum(axis=1)
    other = counts.shape[1] - 1
    is_common = counts[ROWS] >= max(evidence.fewest_rows(totals), _RARE_SHARE * totals[ROWS])
    pooled_slot = np.where(is_common, np.arange(other + 1), other)
    if missing_slot is not None:
        pooled_slot[missing_slot] = missing_slot
    pooled = evidence.merged(counts, pooled_slot)
    ranked = np.flatnonzero(pooled[ROWS] >= evidence.fewest_rows(totals))
    ranked = ranked[ranked != missing_slot]
    ranked = ranked[np.argsort(-evidence.weights_of_evidence(pooled)[ranked], kind="stable")]
    bin_of_pooled = np.full(other + 1, -1)
    if len(ranked):
        pre_bins = _pre_bins_of(pooled[ROWS, ranked])
        starts = _best_starts(evidence.merged(pooled[:, ranked], pre_bins), totals, 1)
        bin_of_pooled[ranked] = np.searchsorted(starts, pre_bins, "right") - 1
    for slot in (other, missing_slot):
        if slot is not None and bin_of_pooled[slot] < 0:
            bin_of_pooled[slot] = bin_of_pooled.max() + 1
    bin_of_slot = bin_of_pooled[pooled_slot].tolist()
    return ColumnBins(
        name=name, cuts=[], special=[], bin_of_slot=bin_of_slot, counts=evidence.merged(counts, bin_of_slot)
    )


def best_partitions(values: Array, levels: Array) -> tuple[Intervals, Intervals]:
    """Return the best bins whose levels rise, and the best whose levels rise and then may fall.

    Both arrays describe, at [start, end], the bin of the pre-bins from `start` up to but without `end`.
    """
    count = len(values) - 1
    # At [phase, start, end], this has the best value of bins that end with that one. Phase 1 is the fall.
    best = np.full((2, count + 1, count + 1), -np.inf)
    best[0, 0] = values[0]
    previous = np.zeros(best.shape, np.intp)
    for start in range(1, count):
        ends = slice(start + 1, None)
        steps = levels[start, ends] - levels[:start, start, None]
        earlier = best[:, :start, start, None]
        rising = np.where(steps > 0, earlier[0], -np.inf)
        falling = np.where(steps < 0, earlier, -np.inf).reshape(2 * start, -1)
        for phase, options in enumerate((rising, falling)):
            previous[phase, start, ends] = options.argmax(axis=0)
            best[phase, start, ends] = options.max(axis=0) + values[start, ends]

    def trace(last_bins: Array) -> Intervals:
        phase, start = divmod(int(last_bins.argmax()), count + 1)
        starts, end = [start], count
        while start:
            (phase, start), end = divmod(int(previous[phase, start, end]), start), start
            starts.append(start)
        return Intervals(float(last_bins.max()), starts[::-1])

    return trace(best[:1, :, count]), trace(best[:, :, count])


def _best_starts(counts: Array, totals: Array, direction: int) -> list[int]:
    sums = np.pad(np.cumsum(counts, axis=1), ((0, 0), (1, 0)))
    spans = np.maximum(sums[:, None, :] - sums[:, :, None], 0)
    is_large = spans[NEGATIVES] + spans[POSITIVES] >= MIN_BIN_SHARE * (totals[NEGATIVES] + totals[POSITIVES])
    is_large &= spans[ROWS] >= min(MIN_BIN_ROWS, _MIN_SHARE_OF_A_SMALL_TABLE * totals[ROWS])
    chance = evidence.chance_information(totals)
    finest = float(evidence.information_values(counts, totals).sum())
    cost = max(_CHANCE_COST * chance, _SHARE_COST * finest)
    values = np.where(is_large, evidence.information_values(spans, totals) - cost, -np.inf)
    risks = -evidence.weights_of_evidence(spans, totals)
    found = [best_partitions(values, sign * risks) for sign in ([direction] if direction else [1, -1])]
    monotone = max(each for each, _ in found)
    turning = max(each for _, each in found)
    margin = max(_TURN_CHANCE_COST * chance, _TURN_SHARE_COST * monotone.value)
    return turning.starts if not direction and turning.value > monotone.value + margin else monotone.starts


def _pre_bins_of(rows: Array) -> Array:
    """Return the pre-bin of each of the ranked categories."""
    if len(rows) <= PRE_BINS:
        return np.arange(len(rows))
    middles = (np.cumsum(rows) - rows / 2) / rows.sum()
    return np.unique(np.floor(middles * PRE_BINS), return_inverse=True)[1]
