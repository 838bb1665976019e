"""A loss turns a model's raw scores into its outputs, and says how wrong they are.

Raw scores and outputs have the shape (outputs, rows). A target is a class's number, or the quantity.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.kernels import exp, kernel, log

LEAST_SHARE = 1e-9
_LARGEST_LOG_STEP = 5.0


class Expansion(NamedTuple):
    """Each row has its error, and the derivatives by its raw scores. Their bits are the same on any host.

    A squared error or a deviance is twice the function that is derived.
    """

    errors: Array
    gradients: Array
    hessians: Array


class Loss(ABC):
    @property
    def metric(self) -> str | None:
        """The mean error has this name among the metrics, unless it is one of the task's usual ones."""
        return None

    @abstractmethod
    def outputs(self, raw_scores: Array) -> Array:
        """Return probabilities or values, in float64."""

    @abstractmethod
    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        """Return each row's error, as it is reported."""


class NewtonLoss(Loss):
    """It has the derivatives that boosting needs. Its raw scores and targets are float64."""

    largest_step = math.inf
    """Where the hessian can be near zero, a Newton step is bounded by this."""

    @abstractmethod
    def expand(self, raw_scores: Array, targets: Array) -> Expansion: ...

    @abstractmethod
    def best_constant(self, targets: Array, weights: Array, outputs: int) -> Array:
        """Return the raw scores that fit all these rows best, or nearly so."""


class SquaredLoss(NewtonLoss):
    """The raw score is the predicted quantity."""

    def outputs(self, raw_scores: Array) -> Array:
        return raw_scores.astype(np.float64)

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        return np.asarray((self.outputs(raw_scores)[0] - targets) ** 2)

    def expand(self, raw_scores: Array, targets: Array) -> Expansion:
        misses = raw_scores - targets
        return Expansion(np.square(misses[0]), misses, np.ones(misses.shape))

    def best_constant(self, targets: Array, weights: Array, outputs: int) -> Array:
        return np.array([np.average(targets, weights=weights)])


class _RobustLoss(NewtonLoss):
    """The raw score is the predicted quantity. The hessian is 0 for most rows, so 1 stands in for it."""

    def outputs(self, raw_scores: Array) -> Array:
        return raw_scores.astype(np.float64)

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        return self.expand(self.outputs(raw_scores), targets).errors


@dataclass(frozen=True)
class HuberLoss(_RobustLoss):
    """The error is half the squared one up to `delta`, and grows in a straight line beyond."""

    delta: float

    @property
    def metric(self) -> str:
        return "huber_loss"

    def expand(self, raw_scores: Array, targets: Array) -> Expansion:
        misses = raw_scores - targets
        gradients = np.clip(misses, -self.delta, self.delta)
        return Expansion((gradients * (misses - gradients / 2))[0], gradients, np.ones(misses.shape))

    def best_constant(self, targets: Array, weights: Array, outputs: int) -> Array:
        return np.array([weighted_quantile(targets, weights, 0.5)])


@dataclass(frozen=True)
class QuantileLoss(_RobustLoss):
    """The error is the pinball loss times `factor`. Twice that of the median is the absolute error."""

    quantile: float
    factor: float = 1.0

    @property
    def metric(self) -> str | None:
        return "pinball_loss" if self.factor == 1 else None

    def expand(self, raw_scores: Array, targets: Array) -> Expansion:
        misses = raw_scores - targets
        gradients = self.factor * ((misses > 0) - self.quantile) * (misses != 0)
        return Expansion((gradients * misses)[0], gradients, np.ones(misses.shape))

    def best_constant(self, targets: Array, weights: Array, outputs: int) -> Array:
        return np.array([weighted_quantile(targets, weights, self.quantile)])


@dataclass(frozen=True)
class TweedieLoss(NewtonLoss):
    """The raw score is the logarithm of the mean, and the error is the deviance.

    The power 1 is the Poisson distribution, and 2 the gamma distribution.
    """

    power: float
    largest_step = 1.0

    @property
    def name(self) -> str:
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")

    @property
    def metric(self) -> str:
        return "deviance"

    def outputs(self, raw_scores: Array) -> Array:
        return exp(raw_scores)

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        return self.expand(raw_scores.astype(np.float64), targets.astype(np.float64)).errors

    def expand(self, raw_scores: Array, targets: Array) -> Expansion:
        power = self.power
        observed = targets if power == 1 else targets * exp((1 - power) * raw_scores)
        expected = np.ones(raw_scores.shape) if power == 2 else exp((2 - power) * raw_scores)
        gradients = expected - observed
        log_targets = log(targets)
        if power == 1:
            halves = targets * (log_targets - raw_scores) + gradients
        elif power == 2:
            halves = raw_scores - log_targets - gradients
        else:
            at_best = np.where(targets > 0, exp((2 - power) * log_targets), 0) / ((1 - power) * (2 - power))
            halves = at_best - observed / (1 - power) + expected / (2 - power)
        return Expansion(2 * halves[0], gradients, (2 - power) * expected - (1 - power) * observed)

    def best_constant(self, targets: Array, weights: Array, outputs: int) -> Array:
        mean = np.average(targets, weights=weights)
        return log(np.array([mean or 1 / len(targets)]))


class BinaryLogLoss(NewtonLoss):
    """The raw score is the log-odds of the positive class."""

    largest_step = _LARGEST_LOG_STEP

    def outputs(self, raw_scores: Array) -> Array:
        return _sigmoid(raw_scores)

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        log_odds = raw_scores[0].astype(np.float64)
        return np.asarray(np.logaddexp(0, log_odds) - targets * log_odds)

    def expand(self, raw_scores: Array, targets: Array) -> Expansion:
        terms = np.empty((3, len(targets)))
        kernel.expand_log_loss(np.ascontiguousarray(raw_scores[0]), np.ascontiguousarray(targets), terms)
        return Expansion(terms[0], terms[1:2], terms[2:])

    def best_constant(self, targets: Array, weights: Array, outputs: int) -> Array:
        return np.diff(_log_class_shares(targets, weights, 2))


class SoftmaxLogLoss(NewtonLoss):
    """The raw scores are the logarithms of the classes' probabilities, up to a constant per row."""

    largest_step = _LARGEST_LOG_STEP

    def outputs(self, raw_scores: Array) -> Array:
        powers = np.exp(_below_largest(raw_scores))
        return np.asarray(powers / powers.sum(axis=0))

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        shifted = _below_largest(raw_scores)
        of_the_label = shifted[targets.astype(np.intp), np.arange(len(targets))]
        return np.asarray(np.log(np.exp(shifted).sum(axis=0)) - of_the_label)

    def expand(self, raw_scores: Array, targets: Array) -> Expansion:
        """The hessians are the diagonal of each row's matrix."""
        shifted = _below_largest(raw_scores)
        shares = exp(shifted)
        totals = shares.sum(axis=0)
        shares /= totals
        hessians = shares * (1 - shares)
        labels = targets.astype(np.intp), np.arange(len(targets))
        shares[labels] -= 1
        return Expansion(log(totals) - shifted[labels], shares, hessians)

    def best_constant(self, targets: Array, weights: Array, outputs: int) -> Array:
        return _log_class_shares(targets, weights, outputs)


class SigmoidSquaredLoss(Loss):
    """Each output is a sigmoid of its own, and the error is the mean of their squared errors."""

    def outputs(self, raw_scores: Array) -> Array:
        return _sigmoid(raw_scores)

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        classes = np.arange(len(raw_scores)) if len(raw_scores) > 1 else np.array([1])
        wanted = targets == classes[:, None]
        return np.asarray(np.square(self.outputs(raw_scores) - wanted).mean(axis=0))


DEFAULT_LOSSES: dict[str, NewtonLoss] = {
    "binary": BinaryLogLoss(),
    "multiclass": SoftmaxLogLoss(),
    "regression": SquaredLoss(),
}


class LossSetting(TypedDict):
    """A model stores its loss in this form."""

    name: str
    """It is a value of `model.loss` other than auto."""
    parameter: float | None
    """It is Huber's delta, the quantile or Tweedie's power."""


def loss_for(setting: LossSetting, task: str) -> NewtonLoss:
    parameter = setting["parameter"] or 0.0
    by_name = {
        "squared": SquaredLoss(),
        "log": DEFAULT_LOSSES[task],
        "absolute": QuantileLoss(0.5, factor=2),
        "huber": HuberLoss(parameter),
        "quantile": QuantileLoss(parameter),
        "poisson": TweedieLoss(1),
        "gamma": TweedieLoss(2),
        "tweedie": TweedieLoss(parameter),
    }
    return by_name[setting["name"]]


def starting_scores(bias: Array, rows: int, exposures: Array | None) -> Array:
    """Return the raw scores before any input counts. Under a log link, an exposure is a factor."""
    scores = np.repeat(bias[:, None], rows, axis=1)
    if exposures is not None:
        scores += log(exposures)
    return scores


def raw_scores_of_shares(shares: Array) -> Array:
    """Return the log-odds of one output, or the logarithms of several, as the log losses take them."""
    logs = log(np.maximum(shares, LEAST_SHARE))
    return logs if len(shares) > 1 else logs - log(np.maximum(1 - shares, LEAST_SHARE))


def weighted_quantile(values: Array, weights: Array, quantile: float) -> float:
    order = np.argsort(values, kind="stable")
    cumulative = np.cumsum(weights[order], dtype=np.float64)
    return float(values[order[np.searchsorted(cumulative, quantile * cumulative[-1])]])


def _log_class_shares(targets: Array, weights: Array, classes: int) -> Array:
    """A class that the rows lack counts as half a row."""
    totals = np.bincount(targets.astype(np.intp), weights, classes)
    totals[totals == 0] = totals.sum() / len(targets) / 2
    return log(totals / totals.sum())


def _sigmoid(raw_scores: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -raw_scores.astype(np.float64))))


def _below_largest(raw_scores: Array) -> Array:
    scores = raw_scores.astype(np.float64)
    return np.asarray(scores - scores.max(axis=0))
