"""Summaries of scored rows that merge across shards, and the metrics that follow from them."""

import math
from typing import Any, TypeAlias

import numpy as np

from guagua_py.arrays import Array

Summary: TypeAlias = dict[str, Any]

MAX_BINS = 1 << 16


def summarise(task: str, logits: Array, targets: Array) -> Summary:
    """`logits` is (outputs, rows); a class's target is its number."""
    summary: Summary = {"rows": len(targets)}
    if task == "regression":
        miss = logits[0].astype(np.float64) - targets
        return summary | {"squares": float((miss * miss).sum())}
    if task == "multiclass":
        return summary | {"right": int((logits.argmax(axis=0) == targets).sum())}
    counts = np.stack([targets == 0, targets == 1]).astype(np.float64)
    ranking = _binned(_order_keys(logits[0]), counts, 0)
    return summary | {"right": int(((logits[0] > 0) == targets).sum()), "ranking": ranking}


def merge(left: Summary | None, right: Summary | None) -> Summary | None:
    if left is None or right is None:
        return left or right
    return {
        key: _merge_rankings(left[key], right[key]) if key == "ranking" else left[key] + right[key]
        for key in left
    }


def metrics(summary: Summary | None, target_scale: float = 1.0) -> dict[str, float | None]:
    if not summary or not summary["rows"]:
        return {}
    if "squares" in summary:
        return {"rmse": math.sqrt(summary["squares"] / summary["rows"]) * target_scale}
    auc = {"auc": _auc(summary["ranking"]["counts"])} if "ranking" in summary else {}
    return auc | {"accuracy": summary["right"] / summary["rows"]}


def _auc(counts: Array) -> float | None:
    negative, positive = counts
    pairs = negative.sum() * positive.sum()
    return float((positive * (np.cumsum(negative) - negative / 2)).sum() / pairs) if pairs else None


def _order_keys(logits: Array) -> Array:
    """Integers in the order of the float32 logits."""
    bits = (logits.astype(np.float32) + 0).view(np.int32)
    return np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


def _binned(keys: Array, counts: Array, shift: int) -> Summary:
    """A bin per distinct key, dropping low bits until few enough are left.

    The bins so follow the scores wherever they crowd, and do not depend on how the rows were sharded.
    """
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    while len(starts := np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))) > MAX_BINS:
        keys, shift = keys >> 1, shift + 1
    return {"keys": keys[starts], "counts": np.add.reduceat(counts[:, order], starts, axis=1), "shift": shift}


def _merge_rankings(left: Summary, right: Summary) -> Summary:
    shift = max(left["shift"], right["shift"])
    keys = np.concatenate([side["keys"] >> (shift - side["shift"]) for side in (left, right)])
    return _binned(keys, np.concatenate([left["counts"], right["counts"]], axis=1), shift)
