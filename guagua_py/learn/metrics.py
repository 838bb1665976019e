"""Summaries of scored rows that merge across shards, and the metrics that follow from them."""

import math
from typing import Any, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn import score_histogram

Summary: TypeAlias = dict[str, Any]

METRIC_NAMES = {"auc": "AUC", "pr_auc": "PR-AUC", "ks": "KS", "accuracy": "accuracy", "log_loss": "log loss"}
METRIC_NAMES |= {"rmse": "RMSE", "mae": "MAE", "r2": "R²"}

MAX_RANKED_CLASSES = 100
"""Beyond this many there is no AUC and no confusion matrix."""

_LEAST_PROBABILITY = 1e-15


def summarise(task: str, logits: Array, outputs: Array, targets: Array, weights: Array) -> Summary:
    """Logits and outputs are (outputs, rows); a class's target is its number."""
    weights = weights.astype(np.float64)
    sums = {"weight": weights}
    rankings, confusion = [], None
    if task == "regression":
        targets = targets.astype(np.float64)
        miss = np.abs(outputs[0] - targets)
        sums |= {"squares": miss**2 * weights, "misses": miss * weights}
        sums |= {"targets": targets * weights, "target_squares": targets**2 * weights}
    else:
        shares = probabilities(outputs)
        classes, actual, chosen = len(shares), targets.astype(np.intp), shares.argmax(axis=0)
        sums["right"] = weights * (actual == chosen)
        sums["log_loss"] = (
            -np.log(np.maximum(shares[actual, np.arange(len(actual))], _LEAST_PROBABILITY)) * weights
        )
        if classes <= MAX_RANKED_CLASSES:
            confusion = np.bincount(actual * classes + chosen, weights, classes**2).reshape(classes, classes)
            scores = {1: logits[0]} if task == "binary" else dict(enumerate(_log_odds(shares)))
            rankings = [
                score_histogram.rank(each, actual == n, weights, len(scores)) for n, each in scores.items()
            ]
    return {
        "sums": {name: float(each.sum()) for name, each in sums.items()},
        "confusion": confusion,
        "rankings": rankings,
    }


def merge(left: Summary | None, right: Summary | None) -> Summary | None:
    if left is None or right is None:
        return left or right
    return {
        "sums": {name: value + right["sums"][name] for name, value in left["sums"].items()},
        "confusion": None if left["confusion"] is None else left["confusion"] + right["confusion"],
        "rankings": [
            score_histogram.merge(*pair) for pair in zip(left["rankings"], right["rankings"], strict=True)
        ],
    }


def probabilities(outputs: Array) -> Array:
    """A row per class, adding up to one."""
    if len(outputs) == 1:
        return np.vstack([1 - outputs, outputs])
    return np.asarray(outputs / np.maximum(outputs.sum(axis=0), np.finfo(np.float64).tiny))


def metrics(summary: Summary | None, target_scale: float = 1.0) -> dict[str, Any]:
    """None stands for a metric that the rows leave undefined, such as AUC with one label."""
    if not summary or not (weight := summary["sums"]["weight"]):
        return {}
    mean = {name: value / weight for name, value in summary["sums"].items()}
    if "squares" in mean:
        variance = mean["target_squares"] - mean["targets"] ** 2
        return {
            "rmse": math.sqrt(mean["squares"]) * target_scale,
            "mae": mean["misses"] * target_scale,
            "r2": 1 - mean["squares"] / variance if variance > 1e-14 * mean["target_squares"] else None,
        }
    found: dict[str, Any] = {}
    if rankings := summary["rankings"]:
        areas = [area for each in rankings if (area := score_histogram.auc(each)) is not None]
        found["auc"] = math.fsum(areas) / len(areas) if areas else None
    if len(rankings) == 1:
        found |= {
            "pr_auc": score_histogram.average_precision(rankings[0]),
            "ks": score_histogram.ks(rankings[0]),
        }
    found |= {"accuracy": mean["right"], "log_loss": mean["log_loss"]}
    if summary["confusion"] is not None:
        found["confusion"] = summary["confusion"].tolist()
    return found | ({"gains": score_histogram.gains(rankings[0])} if len(rankings) == 1 else {})


def _log_odds(shares: Array) -> Array:
    """They keep scores near 0 and near 1 apart in float32."""
    return np.asarray(np.log(np.maximum(shares, 1e-300)) - np.log(np.maximum(1 - shares, 1e-300)))
