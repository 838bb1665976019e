"""The ranking metrics (AUC, KS, gains) come from a histogram of scores that merges across shards.

A bin holds the scores whose float32 bits agree but for the lowest `shift`. The shift is the least that
leaves few enough bins, so they follow the scores wherever they lie, and do not depend on the sharding.
"""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array

MAX_BINS = 1 << 16
_MIN_BINS = 2048
GAINS_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)

# With no bin above this share of either label's weight, AUC is off by at most half of it.
_CROWDED_SHARE = 2e-4
_ALL_BUT_THE_SIGN = 0x7FFFFFFF


class ScoreBins(TypedDict):
    """Each bin holds the scores whose sort key is its entry of `keys`, but for the lowest `shift` bits."""

    keys: Array
    shift: int


class ScoreHistogram(ScoreBins):
    """A histogram has the negative rows' weight per bin in `weights[0]`, and the positive in `weights[1]`."""

    weights: Array
    max_bins: int


def rank(scores: Array, is_positive: Array, weights: Array, histogram_count: int = 1) -> ScoreHistogram:
    """Make the histogram of these rows. A task that needs several histograms gets fewer bins in each."""
    negative_weights = weights * ~is_positive
    positive_weights = weights * is_positive
    max_bins = max(_MIN_BINS, MAX_BINS // histogram_count)
    return _binned(_sort_keys(scores), np.stack([negative_weights, positive_weights]), 0, max_bins)


def merge(left: ScoreHistogram | None, right: ScoreHistogram) -> ScoreHistogram:
    """Return the histogram of both sets of rows."""
    if left is None:
        return right
    keys = np.concatenate([left["keys"], right["keys"]])
    weights = np.concatenate([left["weights"], right["weights"]], axis=1)
    shift = max(left["shift"], right["shift"])
    return _binned(keys, weights, shift, left["max_bins"])


def crowded_bins(histogram: ScoreHistogram) -> ScoreBins | None:
    """Return the bins that hold too much weight for an exact AUC, which another round can subdivide."""
    if histogram["shift"] == 0:
        return None
    weights = histogram["weights"]
    limits = _CROWDED_SHARE * weights.sum(axis=1, keepdims=True)
    is_crowded = (weights > limits).any(axis=0)
    if not is_crowded.any():
        return None
    # Only the bins of the last refinement have this shift; the older ones among them were not crowded.
    return ScoreBins(keys=histogram["keys"][is_crowded], shift=histogram["shift"])


def falls_within(scores: Array, bins: ScoreBins) -> Array:
    """Return a mask of the scores that fall in one of these bins."""
    return np.isin(_bin_of(_sort_keys(scores), bins["shift"]), bins["keys"])


def refined(histogram: ScoreHistogram, bins: ScoreBins, finer: ScoreHistogram) -> ScoreHistogram:
    """Replace `bins` by `finer`, the histogram of just their rows."""
    kept = ~np.isin(histogram["keys"], bins["keys"])
    keys = np.concatenate([histogram["keys"][kept], finer["keys"]])
    weights = np.concatenate([histogram["weights"][:, kept], finer["weights"]], axis=1)
    order = np.argsort(keys)
    return ScoreHistogram(
        keys=keys[order], weights=weights[:, order], shift=finer["shift"], max_bins=finer["max_bins"]
    )


def auc(histogram: ScoreHistogram) -> float | None:
    """Return the area under the ROC curve, or None if a label has no rows. A tie counts as half."""
    negative, positive = histogram["weights"]
    pairs = negative.sum() * positive.sum()
    if not pairs:
        return None
    negatives_below = np.cumsum(negative) - negative / 2
    return float((positive * negatives_below).sum() / pairs)


def average_precision(histogram: ScoreHistogram) -> float | None:
    """Return the area under the precision-recall curve, or None if no row is positive."""
    negative, positive = _cumulative_from_top(histogram)[:, 1:]
    if not positive[-1]:
        return None
    precision = positive / np.maximum(positive + negative, np.finfo(np.float64).tiny)
    positive_per_bin = histogram["weights"][1, ::-1]
    return float((precision * positive_per_bin).sum() / positive[-1])


def ks(histogram: ScoreHistogram) -> float | None:
    """Return the Kolmogorov-Smirnov distance between the labels' scores, or None if one has no rows."""
    negative, positive = _cumulative_from_top(histogram)
    if not (positive[-1] and negative[-1]):
        return None
    return float(np.abs(positive / positive[-1] - negative / negative[-1]).max())


def gains(histogram: ScoreHistogram) -> list[dict[str, float]]:
    """Return the gains table, a row per top-scored share. Rows with equal scores count in proportion."""
    negative, positive = _cumulative_from_top(histogram)
    if not positive[-1]:
        return []
    reached = negative + positive
    keys_from_top = histogram["keys"][::-1]
    table = []
    for share in GAINS_SHARES:
        top_weight = share * float(reached[-1])
        caught = float(np.interp(top_weight, reached, positive))
        last_bin = np.searchsorted(reached[1:-1], top_weight)
        recall = caught / float(positive[-1])
        table.append(
            {
                "top": share,
                "score": _probability_at(keys_from_top[last_bin]),
                "precision": caught / top_weight,
                "recall": recall,
                "lift": recall / share,
            }
        )
    return table


def curves(histogram: ScoreHistogram, points: int = 200) -> dict[str, list[list[float]]]:
    """Return the ROC and gains curves, thinned for drawing."""
    negative, positive = _cumulative_from_top(histogram)
    if not (positive[-1] and negative[-1]):
        return {}
    share_of_rows = (negative + positive) / (negative[-1] + positive[-1])
    false_positive_rate = negative / negative[-1]
    recall = positive / positive[-1]
    # The points are spaced evenly along the ROC curve, whose two coordinates add up to 2 at its end.
    evenly_spaced = np.searchsorted(false_positive_rate + recall, np.linspace(0, 2, points))
    drawn = np.unique(evenly_spaced.clip(max=len(recall) - 1))
    return {
        "roc": np.column_stack([false_positive_rate, recall])[drawn].round(5).tolist(),
        "gains": np.column_stack([share_of_rows, recall])[drawn].round(5).tolist(),
    }


def _cumulative_from_top(histogram: ScoreHistogram) -> Array:
    """Return each label's running weight from the highest score down, starting with a zero."""
    running = np.cumsum(histogram["weights"][:, ::-1], axis=1)
    return np.pad(running, ((0, 0), (1, 0)))


def _sort_keys(scores: Array) -> Array:
    """Return integers that sort as the float32 scores do."""
    without_negative_zero = scores.astype(np.float32) + 0
    bits = without_negative_zero.view(np.int32)
    return np.where(bits < 0, bits ^ _ALL_BUT_THE_SIGN, bits)


def _probability_at(key: int) -> float:
    """Return the sigmoid of the logit that has this sort key."""
    bits = key ^ _ALL_BUT_THE_SIGN if key < 0 else key
    logit = float(np.int32(bits).view(np.float32))
    return float(np.exp(-np.logaddexp(0, -logit)))


def _bin_of(keys: Array, shift: int) -> Array:
    return keys >> shift << shift


def _bin_starts(sorted_keys: Array, shift: int) -> Array:
    """Return the position of each bin's first key."""
    bins = sorted_keys >> shift
    return np.flatnonzero(np.diff(bins, prepend=bins[:1] - 1))


def _binned(keys: Array, weights: Array, shift: int, max_bins: int) -> ScoreHistogram:
    """Sum the weights by bin, with the least shift from `shift` up that leaves at most `max_bins`."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = _bin_starts(keys, shift)
    while len(starts) > max_bins:
        shift += 1
        starts = _bin_starts(keys, shift)
    sums = np.add.reduceat(weights[:, order], starts, axis=1)
    return ScoreHistogram(keys=_bin_of(keys[starts], shift), weights=sums, shift=shift, max_bins=max_bins)
