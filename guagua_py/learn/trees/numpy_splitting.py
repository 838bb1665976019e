"""A leaf's histogram is searched for its best split, as c/splitting.c does it."""

from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.layouts import (
    FEATURE,
    HIGH,
    LOW,
    MAX_BINS,
    SET,
    TOTAL,
    UNORDERED,
    SplitRules,
    unpacked,
)


@np.errstate(all="ignore")  # an empty side divides by zero, and is then not allowed
def best_split(
    histogram: Array, offsets: Array, kinds: Array, directions: Array, rules: SplitRules, split: Array
) -> tuple[float, float, float, float]:
    """Write the best split, but for its leaf. Of equal gains, the first one wins.

    Return its gain, the values of its two sides, and the left side's share of the hessian. The gain is 0 if
    no split is worth making.
    """
    sums = np.array(unpacked(histogram), np.float64)
    total = sums[:, [TOTAL]]
    unsplit_value = _leaf_values(total, rules)
    unsplit_gain = _leaf_gains(total, unsplit_value, rules)
    best = (0.0, 0.0, 0.0, 0.0)
    for feature in np.flatnonzero(kinds):
        own = sums[:, offsets[feature] : offsets[feature + 1]]
        is_unordered = kinds[feature] == UNORDERED
        ranked = _ranked_categories(own, unsplit_value, rules) if is_unordered else np.arange(1, own.shape[1])
        cost = unsplit_gain + rules.category_penalty * max(len(ranked) - 2, 0) * is_unordered
        prefixes = np.column_stack([[0, 0], own[:, ranked].cumsum(axis=1)])
        missing = total - prefixes[:, -1:]
        left = np.hstack([prefixes, prefixes + missing])
        gains, left_values, right_values = _gains(left, total - left, directions[feature], cost, rules)
        cut = int(gains.argmax())
        if not gains[cut] > best[0]:
            continue
        best = (gains[cut], left_values[cut], right_values[cut], left[1, cut] / total[1, 0])
        is_missing_left, last_left = divmod(cut, len(ranked) + 1)
        if not missing.any():
            is_missing_left = int(2 * left[1, cut] > total[1, 0])
        split[FEATURE] = feature
        _describe(split, ranked if is_unordered else None, last_left, bool(is_missing_left))
    return best


def _leaf_values(sums: Array, rules: SplitRules) -> Array:
    pulls = sums[0] * rules.gradient_unit
    absorbed = np.clip(pulls, -rules.l1, rules.l1)
    values = (absorbed - pulls) / (sums[1] * rules.hessian_unit + rules.l2)
    return np.asarray(np.clip(values, rules.lowest, rules.highest))


def _leaf_gains(sums: Array, values: Array, rules: SplitRules) -> Array:
    slopes = sums[0] * rules.gradient_unit * values + rules.l1 * np.abs(values)
    return np.asarray(-2 * slopes - (sums[1] * rules.hessian_unit + rules.l2) * (values * values))


def _gains(left: Array, right: Array, direction: int, cost: Any, rules: SplitRules) -> tuple[Array, ...]:
    left_values = _leaf_values(left, rules)
    right_values = _leaf_values(right, rules)
    gains = _leaf_gains(left, left_values, rules) + _leaf_gains(right, right_values, rules) - cost
    is_large_enough = np.minimum(left[1], right[1]) >= rules.min_hessian
    is_monotone = direction * (right_values - left_values) >= 0
    return np.where(is_large_enough & is_monotone, gains, 0), left_values, right_values


def _ranked_categories(sums: Array, leaf_value: Array, rules: SplitRules) -> Array:
    bins = 1 + np.flatnonzero(sums[1, 1:] >= rules.category_min_hessian)
    gradients, hessians = sums[:, bins]
    residuals = gradients * rules.gradient_unit + hessians * rules.hessian_unit * leaf_value
    return np.asarray(bins[np.argsort(residuals / (hessians + rules.category_smoothing), kind="stable")])


def _describe(split: Array, ranked: Array | None, last_left: int, is_missing_left: bool) -> None:
    if ranked is None:
        split[[LOW, HIGH]] = not is_missing_left, last_left
        split[SET:] = 0
        return
    is_left = np.full(MAX_BINS, is_missing_left)
    is_left[ranked] = np.arange(len(ranked)) < last_left
    split[[LOW, HIGH]] = 1, 0
    split[SET:] = np.packbits(is_left, bitorder="little").view("<i4")
