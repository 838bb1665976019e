"""Scored rows are summed up in a form that merges across shards, and the metrics follow from that."""

import math
from typing import TypedDict, cast

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn import histogram, score_histogram
from guagua_py.learn.evaluation import delong, means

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

EVALUATION_NAMES = {
    "auc": "AUC",
    "gini": "Gini",
    **ALL_METRIC_NAMES,
    "brier": "Brier",
    "mean_score": "mean score",
    "observed_rate": "observed rate",
    "mean_prediction": "mean prediction",
    "mean_label": "mean label",
}
"""`evaluate` shows these too, though no job stops or searches by them."""

MAX_RANKED_CLASSES = 100
"""Beyond this many classes, there is no AUC and no confusion matrix."""

_LEAST_PROBABILITY = 1e-15


class ScoreSummary(TypedDict):
    sums: dict[str, Array]
    """Each figure of the rows has the sums of `means.sums_of`."""
    confusion: Array | None
    rankings: list[histogram.Histogram]
    """Two classes have one histogram of scores, and more have one each."""


class Metrics(TypedDict, total=False):
    """The task decides which are there. None is a metric that the rows leave undefined."""

    auc: float | None
    gini: float | None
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
    brier: float
    mean_score: float
    observed_rate: float
    mean_prediction: float
    mean_label: float
    mean_gap: float
    """It is the mean of what is predicted less what is observed."""
    intervals: dict[str, list[float] | None]
    """These are 95% intervals, by the metric's key."""


def summarise(
    task: str, logits: Array, outputs: Array, targets: Array, weights: Array, threshold: float | None = None
) -> ScoreSummary:
    """Sum up one block. Logits and outputs are (outputs, rows), and a class's target is its number."""
    weights = weights.astype(np.float64)
    sums = means.sums_of(weights, row_figures(task, outputs, targets, threshold))
    classes = max(2, len(outputs))
    if task == "regression" or classes > MAX_RANKED_CLASSES:
        return {"sums": sums, "confusion": None, "rankings": []}
    actual = targets.astype(np.intp)
    chosen = predicted_classes(outputs, threshold)
    confusion = np.bincount(actual * classes + chosen, weights, classes**2).reshape(classes, classes)
    scores = {1: logits[0]} if task == "binary" else dict(enumerate(_log_odds(probabilities(outputs))))
    rankings = [score_histogram.rank(own, actual == n, weights, len(scores)) for n, own in scores.items()]
    return {"sums": sums, "confusion": confusion, "rankings": rankings}


def row_figures(task: str, outputs: Array, targets: Array, threshold: float | None) -> dict[str, Array]:
    """Return each row's part in the metrics that are means."""
    observed = targets.astype(np.float64)
    gaps = outputs[0] - observed
    of_one_output = {"predicted": outputs[0], "observed": observed, "gap": gaps, "squares": gaps**2}
    if task == "regression":
        return of_one_output | {"misses": np.abs(gaps), "observed_squares": observed**2}
    actual = targets.astype(np.intp)
    of_the_label = np.maximum(probabilities(outputs)[actual, np.arange(len(actual))], _LEAST_PROBABILITY)
    figures = {"accuracy": actual == predicted_classes(outputs, threshold), "log_loss": -np.log(of_the_label)}
    return figures | of_one_output if task == "binary" else figures


def merge(left: ScoreSummary | None, right: ScoreSummary | None) -> ScoreSummary | None:
    if left is None or right is None:
        return left or right
    pairs = zip(left["rankings"], right["rankings"], strict=True)
    return {
        "sums": {name: value + right["sums"][name] for name, value in left["sums"].items()},
        "confusion": None if left["confusion"] is None else left["confusion"] + right["confusion"],
        "rankings": [histogram.merge(*pair) for pair in pairs],
    }


def weighted_rows(summary: ScoreSummary | None) -> int:
    """Return how many rows have a weight above 0."""
    return means.row_count(next(iter(summary["sums"].values()))) if summary else 0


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


def metrics(summary: ScoreSummary | None, target_scale: float = 1.0, target_mean: float = 0.0) -> Metrics:
    """Work the metrics out. A regression's rows were summed up in `target_scale`s from `target_mean`."""
    if not summary or not weighted_rows(summary):
        return {}
    sums = summary["sums"]
    if "misses" in sums:
        return _regression_metrics(sums, target_scale, target_mean)
    found: Metrics = {}
    rankings = summary["rankings"]
    is_binary = len(rankings) == 1
    if rankings:
        areas = [area for area in map(score_histogram.auc, rankings) if area is not None]
        found["auc"] = math.fsum(areas) / len(areas) if areas else None
    if is_binary:
        found["gini"] = None if found["auc"] is None else 2 * found["auc"] - 1
        found["pr_auc"] = score_histogram.average_precision(rankings[0])
        found["ks"] = score_histogram.ks(rankings[0])
    estimates = {
        "accuracy": _estimate(sums["accuracy"], 0.0, 1.0),
        "log_loss": _estimate(sums["log_loss"], 0.0),
    }
    if is_binary:
        estimates |= {
            "brier": _estimate(sums["squares"], 0.0, 1.0),
            "mean_score": _estimate(sums["predicted"], 0.0, 1.0),
            "observed_rate": _estimate(sums["observed"], 0.0, 1.0),
            "mean_gap": _estimate(sums["gap"], -1.0, 1.0),
        }
    found |= _with_intervals(estimates)
    if summary["confusion"] is not None:
        found["confusion"] = summary["confusion"].tolist()
    if is_binary:
        found["gains"] = score_histogram.gains(rankings[0])
    return found


def with_auc_interval(found: Metrics, placement_sums: Array) -> Metrics:
    """Add DeLong's intervals, which take a second pass over the rows."""
    of_auc = delong.interval(found["auc"], placement_sums)
    of_gini = [2 * end - 1 for end in of_auc] if of_auc else None
    return found | {"intervals": {"auc": of_auc, "gini": of_gini, **found["intervals"]}}


def _regression_metrics(sums: dict[str, Array], scale: float, centre: float) -> Metrics:
    observed_squares = means.mean(sums["observed_squares"])
    variance = observed_squares - means.mean(sums["observed"]) ** 2
    is_constant = not variance > 1e-14 * observed_squares
    estimates = {name: _estimate(sums[name], 0.0) for name in LOSS_METRIC_NAMES if name in sums}
    estimates |= {
        "rmse": [math.sqrt(each) * scale for each in _estimate(sums["squares"], 0.0)],
        "mae": [each * scale for each in _estimate(sums["misses"], 0.0)],
        "mean_prediction": [each * scale + centre for each in _estimate(sums["predicted"])],
        "mean_label": [each * scale + centre for each in _estimate(sums["observed"])],
        "mean_gap": [each * scale for each in _estimate(sums["gap"])],
    }
    r2 = None if is_constant else 1 - means.mean(sums["squares"]) / variance
    return _with_intervals(estimates) | {"r2": r2}


def _estimate(sums: Array, low: float = -math.inf, high: float = math.inf) -> list[float]:
    """Return a mean, and the ends of its interval if it has one."""
    return [means.mean(sums), *(means.interval_of(sums, low, high) or ())]


def _with_intervals(estimates: dict[str, list[float]]) -> Metrics:
    values = cast(Metrics, {name: own[0] for name, own in estimates.items()})
    return values | {"intervals": {name: own[1:] or None for name, own in estimates.items()}}


def _log_odds(shares: Array) -> Array:
    """Log-odds keep scores near 0 and near 1 apart in float32."""
    return np.asarray(np.log(np.maximum(shares, 1e-300)) - np.log(np.maximum(1 - shares, 1e-300)))
