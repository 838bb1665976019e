"""Newton's method fits a logistic regression on weights of evidence, with no coefficient above 0.

A high WoE means a low risk, so a positive coefficient would be a wrong sign. The intercept comes first.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.losses import BinaryLogLoss
from guagua_py.learn.scorecard import evidence

_DAMPING = 1e-10
"""This share of the Hessian's diagonal is added to it, so that equal columns can be solved for."""


class NewtonSums(TypedDict):
    """These are summed over rows."""

    gradient: Array
    hessian: Array


def derivatives(inputs: Array, margins: Array, targets: Array, weights: Array) -> NewtonSums:
    """The inputs have the shape (coefficients, rows), and are overwritten."""
    expansion = BinaryLogLoss().expand(margins[None], targets.astype(np.float64))
    gradient = inputs @ (expansion.gradients[0] * weights)
    inputs *= np.sqrt(expansion.hessians[0] * weights)
    return NewtonSums(gradient=gradient, hessian=inputs @ inputs.T)


def added_rows(one_sided_woe: Sequence[Array], totals: Array) -> tuple[Array, Array, Array]:
    """Return the inputs, targets and weights of the rows that the WoE adds to bins that lack a label.

    Without those, such a bin would drive its column's coefficient to infinity. An added row is a negative
    and a positive one that share the weight of one row, and its other columns have the WoE 0.
    """
    inputs = [np.empty((len(one_sided_woe) + 1, 0))]
    for position, woe in enumerate(one_sided_woe, 1):
        own = np.zeros((len(one_sided_woe) + 1, 2 * len(woe)))
        own[0] = 1
        own[position] = woe.repeat(2)
        inputs.append(own)
    all_inputs = np.hstack(inputs)
    targets = np.arange(all_inputs.shape[1]) % 2
    weights = totals[evidence.NEGATIVES + targets] / totals[evidence.ROWS]
    return all_inputs, targets, weights


def newton_point(coefficients: Array, gradient: Array, hessian: Array) -> Array:
    """Return the minimum of the loss's quadratic model among the coefficients with no wrong sign."""
    hessian = _damped(hessian)
    slopes = coefficients[1:]
    if len(slopes):
        curvature, pull = without_intercept(gradient, hessian)
        slopes = -_non_negative_minimum(curvature, pull - curvature @ slopes)
    shift = (gradient[0] + hessian[0, 1:] @ (slopes - coefficients[1:])) / hessian[0, 0]
    return np.append(coefficients[0] - shift, slopes)


def without_intercept(gradient: Array, hessian: Array) -> tuple[Array, Array]:
    """Return the other coefficients' Hessian and gradient, where the intercept follows them."""
    means = hessian[0, 1:] / hessian[0, 0]
    return hessian[1:, 1:] - np.outer(means, hessian[0, 1:]), gradient[1:] - means * gradient[0]


def standard_errors(hessian: Array) -> Array:
    return np.asarray(np.sqrt(np.diag(np.linalg.inv(_damped(hessian)))))


def _damped(hessian: Array) -> Array:
    return np.asarray(hessian + np.diag(_DAMPING * np.diag(hessian) + np.finfo(np.float32).tiny))


def _non_negative_minimum(curvature: Array, pull: Array) -> Array:
    """Return the x >= 0 that minimizes x'·curvature·x / 2 - pull'·x."""
    free = np.linalg.solve(curvature, pull)
    if (free >= 0).all():
        return free
    from scipy.optimize import nnls

    factor = np.linalg.cholesky(curvature)
    return np.asarray(nnls(factor.T, np.linalg.solve(factor, pull), maxiter=30 * len(pull))[0])
