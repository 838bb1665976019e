"""The ranking metrics (AUC, KS, gains) come from a histogram of scores that merges across shards.

It has the negative rows' weight per bin in `weights[0]`, and the positive rows' in `weights[1]`.
"""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.histogram import Histogram, build, keys_of, values_of

MAX_BINS = 1 << 16
_MIN_BINS = 2048
GAINS_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)

# With no bin above this share of either label's weight, AUC is off by at most half of it.
_CROWDED_SHARE = 2e-4


class ScoreBins(TypedDict):
    """Each bin holds the scores whose sort key is its entry of `keys`, but for the lowest `shift` bits."""

    keys: Array
    shift: int


def rank(scores: Array, is_positive: Array, weights: Array, histogram_count: int = 1) -> Histogram:
    """Make the histogram of these rows. A task that needs several histograms gets fewer bins in each."""
    negative_weights = weights * ~is_positive
    positive_weights = weights * is_positive
    max_bins = max(_MIN_BINS, MAX_BINS // histogram_count)
    return build(_sort_keys(scores), np.stack([negative_weights, positive_weights]), max_bins)


def crowded_bins(histogram: Histogram) -> ScoreBins | None:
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
    shift = bins["shift"]
    return np.isin(_sort_keys(scores) >> shift << shift, bins["keys"])


def bins_of(histogram: Histogram, scores: Array) -> Array:
    """Return the position of each score's bin. The scores are among those that made the histogram."""
    return np.searchsorted(histogram["keys"], _sort_keys(scores), side="right") - 1


def refined(histogram: Histogram, bins: ScoreBins, finer: Histogram) -> Histogram:
    """Replace `bins` by `finer`, the histogram of just their rows."""
    kept = ~np.isin(histogram["keys"], bins["keys"])
    keys = np.concatenate([histogram["keys"][kept], finer["keys"]])
    weights = np.concatenate([histogram["weights"][:, kept], finer["weights"]], axis=1)
    order = np.argsort(keys)
    return Histogram(
        keys=keys[order], weights=weights[:, order], shift=finer["shift"], max_bins=finer["max_bins"]
    )


def auc(histogram: Histogram) -> float | None:
    """Return the area under the ROC curve, or None if a label has no rows. A tie counts as half."""
    negative, positive = histogram["weights"]
    pairs = negative.sum() * positive.sum()
    if not pairs:
        return None
    negatives_below = np.cumsum(negative) - negative / 2
    return float((positive * negatives_below).sum() / pairs)


def average_precision(histogram: Histogram) -> float | None:
    """Return the area under the precision-recall curve, or None if no row is positive."""
    negative, positive = _cumulative_from_top(histogram)[:, 1:]
    if not positive[-1]:
        return None
    precision = positive / np.maximum(positive + negative, np.finfo(np.float64).tiny)
    positive_per_bin = histogram["weights"][1, ::-1]
    return float((precision * positive_per_bin).sum() / positive[-1])


def ks(histogram: Histogram) -> float | None:
    """Return the Kolmogorov-Smirnov distance between the labels' scores, or None if one has no rows."""
    negative, positive = _cumulative_from_top(histogram)
    if not (positive[-1] and negative[-1]):
        return None
    return float(np.abs(positive / positive[-1] - negative / negative[-1]).max())


def gains(histogram: Histogram) -> list[dict[str, float]]:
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


def curves(histogram: Histogram, points: int = 200) -> dict[str, list[list[float]]]:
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


def _cumulative_from_top(histogram: Histogram) -> Array:
    """Return each label's running weight from the highest score down, starting with a zero."""
    running = np.cumsum(histogram["weights"][:, ::-1], axis=1)
    return np.pad(running, ((0, 0), (1, 0)))


def _sort_keys(scores: Array) -> Array:
    return keys_of(scores.astype(np.float32))


def _probability_at(key: int) -> float:
    """Return the sigmoid of the logit that has this sort key."""
    logit = float(values_of(np.array([key], np.int32))[0])
    return float(np.exp(-np.logaddexp(0, -logit)))
