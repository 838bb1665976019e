"""How scores rank positive against negative rows, as a histogram that merges across shards.

A bin holds the scores whose float32 bits agree but for the lowest `shift`. The shift is the least that
leaves few enough bins, so they follow the scores wherever they lie, and do not depend on the sharding.
"""

from typing import Any, TypeAlias

import numpy as np

from guagua_py.arrays import Array

Ranking: TypeAlias = dict[str, Any]

MAX_BINS = 1 << 16
GAINS_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)

# With no bin above this share of either label's weight, AUC is off by at most half of it.
_CROWDED_SHARE = 2e-4


def rank(scores: Array, is_positive: Array, weights: Array, rankings: int = 1) -> Ranking:
    """`rankings` of them share the room."""
    return _binned(
        _keys(scores),
        np.stack([weights * ~is_positive, weights * is_positive]),
        0,
        max(2048, MAX_BINS // rankings),
    )


def merge(left: Ranking | None, right: Ranking) -> Ranking:
    if left is None:
        return right
    keys, weights = (np.concatenate([left[part], right[part]], axis=-1) for part in ("keys", "weights"))
    return _binned(keys, weights, max(left["shift"], right["shift"]), left["room"])


def crowded_bins(ranking: Ranking) -> Ranking | None:
    """The bins that hide too much to be left as they are; another round can look into them."""
    weights = ranking["weights"]
    crowded = (weights > _CROWDED_SHARE * weights.sum(axis=1, keepdims=True)).any(axis=0)
    # Only the bins of the last look have this shift; the older ones among them were not crowded.
    return (
        {"keys": ranking["keys"][crowded], "shift": ranking["shift"]}
        if ranking["shift"] and crowded.any()
        else None
    )


def falls_within(scores: Array, bins: Ranking) -> Array:
    return np.isin(_keys(scores) >> bins["shift"] << bins["shift"], bins["keys"])


def refined(ranking: Ranking, bins: Ranking, closer: Ranking) -> Ranking:
    """With `bins` replaced by the ranking of just their rows."""
    kept = ~np.isin(ranking["keys"], bins["keys"])
    keys = np.concatenate([ranking["keys"][kept], closer["keys"]])
    weights = np.concatenate([ranking["weights"][:, kept], closer["weights"]], axis=1)
    order = np.argsort(keys)
    return closer | {"keys": keys[order], "weights": weights[:, order]}


def auc(ranking: Ranking) -> float | None:
    negative, positive = ranking["weights"]
    pairs = negative.sum() * positive.sum()
    return float((positive * (np.cumsum(negative) - negative / 2)).sum() / pairs) if pairs else None


def average_precision(ranking: Ranking) -> float | None:
    negative, positive = _from_the_top(ranking)[:, 1:]
    precision = positive / np.maximum(positive + negative, np.finfo(np.float64).tiny)
    return float((precision * ranking["weights"][1, ::-1]).sum() / positive[-1]) if positive[-1] else None


def ks(ranking: Ranking) -> float | None:
    """The largest gap between the two labels' distributions of scores."""
    negative, positive = _from_the_top(ranking)
    return (
        float(np.abs(positive / positive[-1] - negative / negative[-1]).max())
        if positive[-1] and negative[-1]
        else None
    )


def gains(ranking: Ranking) -> list[dict[str, float]]:
    """What the top-scored shares of the rows hold. Rows with equal scores count in proportion."""
    negative, positive = _from_the_top(ranking)
    if not positive[-1]:
        return []
    reached = negative + positive
    table = []
    for share in GAINS_SHARES:
        caught = float(np.interp(share * reached[-1], reached, positive))
        key = ranking["keys"][::-1][np.searchsorted(reached[1:-1], share * reached[-1])]
        logit = float(np.int32(key ^ 0x7FFFFFFF if key < 0 else key).view(np.float32))
        recall = caught / float(positive[-1])
        score = float(np.exp(-np.logaddexp(0, -logit)))
        table.append(
            {
                "top": share,
                "score": score,
                "precision": caught / (share * float(reached[-1])),
                "recall": recall,
                "lift": recall / share,
            }
        )
    return table


def curves(ranking: Ranking, points: int = 200) -> dict[str, list[list[float]]]:
    """The ROC and gains curves, thinned for drawing."""
    negative, positive = _from_the_top(ranking)
    if not (positive[-1] and negative[-1]):
        return {}
    share = (negative + positive) / (negative[-1] + positive[-1])
    negative, positive = negative / negative[-1], positive / positive[-1]
    drawn = np.unique(
        np.searchsorted(negative + positive, np.linspace(0, 2, points)).clip(max=len(share) - 1)
    )
    return {
        name: np.column_stack([x, positive])[drawn].round(5).tolist()
        for name, x in (("roc", negative), ("gains", share))
    }


def _from_the_top(ranking: Ranking) -> Array:
    return np.pad(np.cumsum(ranking["weights"][:, ::-1], axis=1), ((0, 0), (1, 0)))


def _keys(scores: Array) -> Array:
    """Integers in the order of the float32 scores."""
    bits = (scores.astype(np.float32) + 0).view(np.int32)
    return np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


def _binned(keys: Array, weights: Array, shift: int, room: int) -> Ranking:
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    while len(starts := np.flatnonzero(np.diff(keys >> shift, prepend=(keys[:1] >> shift) - 1))) > room:
        shift += 1
    summed = np.add.reduceat(weights[:, order], starts, axis=1)
    return {"keys": keys[starts] >> shift << shift, "weights": summed, "shift": shift, "room": room}
