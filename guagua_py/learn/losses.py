"""A loss turns a model's raw scores into its outputs, and says how wrong they are.

Raw scores and outputs have the shape (outputs, rows). A target is a class's number, or the quantity.
"""

from abc import ABC, abstractmethod

import numpy as np

from guagua_py.arrays import Array


class Loss(ABC):
    @abstractmethod
    def outputs(self, raw_scores: Array) -> Array:
        """Return probabilities or values, in float64."""

    @abstractmethod
    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        """Return each row's error, as it is reported."""


class SquaredLoss(Loss):
    """The raw score is the predicted quantity."""

    def outputs(self, raw_scores: Array) -> Array:
        return raw_scores.astype(np.float64)

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        return np.asarray((self.outputs(raw_scores)[0] - targets) ** 2)


class BinaryLogLoss(Loss):
    """The raw score is the log-odds of the positive class."""

    def outputs(self, raw_scores: Array) -> Array:
        return _sigmoid(raw_scores)

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        log_odds = raw_scores[0].astype(np.float64)
        return np.asarray(np.logaddexp(0, log_odds) - targets * log_odds)


class SoftmaxLogLoss(Loss):
    """The raw scores are the logarithms of the classes' probabilities, up to a constant per row."""

    def outputs(self, raw_scores: Array) -> Array:
        powers = np.exp(_below_largest(raw_scores))
        return np.asarray(powers / powers.sum(axis=0))

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        shifted = _below_largest(raw_scores)
        of_the_label = shifted[targets.astype(np.intp), np.arange(len(targets))]
        return np.asarray(np.log(np.exp(shifted).sum(axis=0)) - of_the_label)


class SigmoidSquaredLoss(Loss):
    """Each output is a sigmoid of its own, and the error is the mean of their squared errors."""

    def outputs(self, raw_scores: Array) -> Array:
        return _sigmoid(raw_scores)

    def row_errors(self, raw_scores: Array, targets: Array) -> Array:
        classes = np.arange(len(raw_scores)) if len(raw_scores) > 1 else np.array([1])
        wanted = targets == classes[:, None]
        return np.asarray(np.square(self.outputs(raw_scores) - wanted).mean(axis=0))


DEFAULT_LOSSES: dict[str, Loss] = {
    "binary": BinaryLogLoss(),
    "multiclass": SoftmaxLogLoss(),
    "regression": SquaredLoss(),
}


def _sigmoid(raw_scores: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -raw_scores.astype(np.float64))))


def _below_largest(raw_scores: Array) -> Array:
    scores = raw_scores.astype(np.float64)
    return np.asarray(scores - scores.max(axis=0))
