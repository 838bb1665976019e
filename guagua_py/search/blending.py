"""Ensemble selection (Caruana et al., 2004) weights the trials of a blend by their out-of-fold scores."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.losses import NewtonLoss

_STEPS = 20


def blend_weights(scores: Array, targets: Array, weights: Array, loss: NewtonLoss) -> list[float]:
    """Return a weight for each trial, whose raw scores have the shape (trials, outputs, rows).

    Each step adds the trial, again if need be, with which the mean of those so far has the least error.
    """
    counts = np.zeros(len(scores))
    total = np.zeros(scores.shape[1:])
    best_counts = counts
    least_error = np.inf
    for step in range(1, _STEPS + 1):
        errors = [(loss.expand((total + own) / step, targets).errors * weights).sum() for own in scores]
        chosen = int(np.nanargmin(errors))
        total += scores[chosen]
        counts[chosen] += 1
        if errors[chosen] < least_error:
            least_error = errors[chosen]
            best_counts = counts.copy()
    return [float(share) for share in best_counts / best_counts.sum()]
