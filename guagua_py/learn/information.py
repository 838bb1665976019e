"""A regression's information matrix gives the standard errors of its coefficients."""

import itertools
from typing import NamedTuple, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.losses import BinaryLogLoss, Loss, SoftmaxLogLoss, TweedieLoss

_LEAST_EIGENVALUES = {"float64": 1e-10, "float32": 1e-6}
"""Rounding alone can raise an eigenvalue of the correlations from zero to about this."""
_LEAST_LOADING = 1e-3


class InformationSums(TypedDict):
    """These are sums over training rows, at the fitted weights."""

    matrix: Array
    """It is the expected information of the inputs and the bias: for each class but the first, if many."""
    pearson: float
    """This is the weighted sum of the squared residuals, each divided by its variance function."""
    rows: int


def sum_information(
    design: Array, raw_scores: Array, targets: Array, weights: Array, loss: Loss
) -> InformationSums:
    """`design` has the shape (inputs + 1, rows), with ones last. It may be overwritten."""
    outputs = loss.outputs(raw_scores)
    rows = int(np.count_nonzero(weights))
    if isinstance(loss, SoftmaxLogLoss):
        return InformationSums(matrix=_of_classes(design, outputs[1:], weights), pearson=0.0, rows=rows)
    (means,) = outputs
    if isinstance(loss, BinaryLogLoss):
        return InformationSums(matrix=_gram(design, weights * means * (1 - means)), pearson=0.0, rows=rows)
    curvatures, variances = np.ones((2, len(means)))
    if isinstance(loss, TweedieLoss):
        curvatures = means ** (2 - loss.power)
        variances = means**loss.power
    pearson = float((weights * (targets - means) ** 2 / variances).sum())
    return InformationSums(matrix=_gram(design, weights * curvatures), pearson=pearson, rows=rows)


def has_dispersion(loss: Loss) -> bool:
    """Tell whether the variance has a factor that the rows must estimate."""
    if isinstance(loss, TweedieLoss):
        return loss.power != 1
    return not isinstance(loss, BinaryLogLoss | SoftmaxLogLoss)


class Variances(NamedTuple):
    values: Array
    """A combination that the rows do not determine has NaN."""
    rank: int


def variances_of(combinations: Array, matrix: Array, dtype: str) -> Variances:
    """Return the variance of each row's combination of the parameters. `dtype` is that of the products."""
    norms = np.sqrt(np.diag(matrix))
    is_used = norms > 0
    correlations = matrix[np.ix_(is_used, is_used)] / np.outer(norms[is_used], norms[is_used])
    eigenvalues, vectors = np.linalg.eigh(correlations)
    is_null = eigenvalues < _LEAST_EIGENVALUES[dtype]
    loadings = np.square(combinations[:, is_used] / norms[is_used] @ vectors)
    values = (loadings[:, ~is_null] / eigenvalues[~is_null]).sum(axis=1)
    values[loadings[:, is_null].sum(axis=1) >= _LEAST_LOADING**2 * loadings.sum(axis=1)] = np.nan
    return Variances(values, int(np.count_nonzero(~is_null)))


def _gram(design: Array, weights: Array) -> Array:
    design *= np.sqrt(weights).astype(design.dtype)  # a product with its own transpose takes half the work
    return np.asarray(design @ design.T, np.float64)


def _of_classes(design: Array, shares: Array, weights: Array) -> Array:
    count = len(shares)
    matrix = np.empty((count, len(design), count, len(design)))
    for first, second in itertools.combinations_with_replacement(range(count), 2):
        other = 1 - shares[first] if first == second else shares[second]
        block = _gram(design.copy(), weights * shares[first] * other)
        matrix[first, :, second] = matrix[second, :, first] = block if first == second else -block
    return matrix.reshape(count * len(design), -1)
