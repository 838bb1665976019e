"""Scored rows are summed up in a form that merges across shards, and the metrics follow from that."""

import math
from typing import TypedDict, cast

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn import histogram, score_histogram

METRIC_NAMES = {
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "ks": "KS",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}

LOSS_METRIC_NAMES = {"deviance": "mean deviance", "pinball_loss": "pinball loss", "huber_loss": "Huber loss"}
"""A model has at most one of these: that of its own loss."""

ALL_METRIC_NAMES = LOSS_METRIC_NAMES | METRIC_NAMES

MAX_RANKED_CLASSES = 100
"""Beyond this many classes, there is no AUC and no confusion matrix."""

_LEAST_PROBABILITY = 1e-15


class ScoreSummary(TypedDict):
    sums: dict[str, float]
    """Each of these is a weighted sum over the rows."""
    confusion: Array | None
    rankings: list[histogram.Histogram]
    """Two classes have one histogram of scores, and more have one each."""


class Metrics(TypedDict, total=False):
    """The task decides which are there. None is a metric that the rows leave undefined."""

    auc: float | None
    pr_auc: float | None
    ks: float | None
    accuracy: float
    log_loss: float
    confusion: list[list[float]]
    gains: list[dict[str, float]]
    deviance: float
    pinball_loss: float
    huber_loss: float
    rmse: float
    mae: float
    r2: float | None


def summarise(
    task: str, logits: Array, outputs: Array, targets: Array, weights: Array, threshold: float | None = None
) -> ScoreSummary:
    """Sum up one block. Logits and outputs are (outputs, rows), and a class's target is its number."""
    weights = weights.astype(np.float64)
    if task == "regression":
        return _summarise_values(outputs[0], targets.astype(np.float64), weights)
    shares = probabilities(outputs)
    classes = len(shares)
    actual = targets.astype(np.intp)
    chosen = predicted_classes(outputs, threshold)
    of_the_label = np.maximum(shares[actual, np.arange(len(actual))], _LEAST_PROBABILITY)
    sums = _weighted_sums(weights, right=actual == chosen, log_loss=-np.log(of_the_label))
    if classes > MAX_RANKED_CLASSES:
        return {"sums": sums, "confusion": None, "rankings": []}
    confusion = np.bincount(actual * classes + chosen, weights, classes**2).reshape(classes, classes)
    scores = {1: logits[0]} if task == "binary" else dict(enumerate(_log_odds(shares)))
    rankings = [score_histogram.rank(own, actual == n, weights, len(scores)) for n, own in scores.items()]
    return {"sums": sums, "confusion": confusion, "rankings": rankings}


def _summarise_values(predicted: Array, actual: Array, weights: Array) -> ScoreSummary:
    misses = np.abs(predicted - actual)
    sums = _weighted_sums(weights, squares=misses**2, misses=misses, targets=actual, target_squares=actual**2)
    return {"sums": sums, "confusion": None, "rankings": []}


def _weighted_sums(weights: Array, **values: Array) -> dict[str, float]:
    sums = {name: float((each * weights).sum()) for name, each in values.items()}
    return {"weight": float(weights.sum()), **sums}


def merge(left: ScoreSummary | None, right: ScoreSummary | None) -> ScoreSummary | None:
    if left is None or right is None:
        return left or right
    pairs = zip(left["rankings"], right["rankings"], strict=True)
    return {
        "sums": {name: value + right["sums"][name] for name, value in left["sums"].items()},
        "confusion": None if left["confusion"] is None else left["confusion"] + right["confusion"],
        "rankings": [histogram.merge(*pair) for pair in pairs],
    }


def probabilities(outputs: Array) -> Array:
    """Return a row for each class. Each column adds up to one."""
    if len(outputs) == 1:
        return np.vstack([1 - outputs, outputs])
    return np.asarray(outputs / np.maximum(outputs.sum(axis=0), np.finfo(np.float64).tiny))


def predicted_classes(outputs: Array, threshold: float | None) -> Array:
    """Return each row's likeliest class, or with a threshold, the positive one from that score on."""
    if threshold is None:
        return np.asarray(probabilities(outputs).argmax(axis=0))
    return np.asarray(outputs[-1] >= threshold).astype(np.intp)


def metrics(summary: ScoreSummary | None, target_scale: float = 1.0) -> Metrics:
    """Work the metrics out. A regression's rows were summed up in units of `target_scale`."""
    if not summary or not summary["sums"]["weight"]:
        return {}
    weight = summary["sums"]["weight"]
    mean = {name: value / weight for name, value in summary["sums"].items()}
    if "squares" in mean:
        return _regression_metrics(mean, target_scale)
    found: Metrics = {}
    rankings = summary["rankings"]
    is_binary = len(rankings) == 1
    if rankings:
        areas = [area for area in map(score_histogram.auc, rankings) if area is not None]
        found["auc"] = math.fsum(areas) / len(areas) if areas else None
    if is_binary:
        found["pr_auc"] = score_histogram.average_precision(rankings[0])
        found["ks"] = score_histogram.ks(rankings[0])
    found["accuracy"] = mean["right"]
    found["log_loss"] = mean["log_loss"]
    if summary["confusion"] is not None:
        found["confusion"] = summary["confusion"].tolist()
    if is_binary:
        found["gains"] = score_histogram.gains(rankings[0])
    return found


def _regression_metrics(mean: dict[str, float], target_scale: float) -> Metrics:
    variance = mean["target_squares"] - mean["targets"] ** 2
    is_constant = not variance > 1e-14 * mean["target_squares"]
    of_the_loss = cast(Metrics, {name: mean[name] for name in LOSS_METRIC_NAMES if name in mean})
    return of_the_loss | {
        "rmse": math.sqrt(mean["squares"]) * target_scale,
        "mae": mean["misses"] * target_scale,
        "r2": None if is_constant else 1 - mean["squares"] / variance,
    }


def _log_odds(shares: Array) -> Array:
    """Log-odds keep scores near 0 and near 1 apart in float32."""
    return np.asarray(np.log(np.maximum(shares, 1e-300)) - np.log(np.maximum(1 - shares, 1e-300)))
