"""A forest's contributions are probabilities. In a blend with other models, they become log-odds."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.losses import raw_scores_of_shares

_LEAST_STEP = 1e-12


def in_raw_scores(values: Array) -> Array:
    """Scale contributions of the shape (outputs, players + 1, rows), so that they add up to raw scores."""
    bias = values[:, -1]
    steps = values[:, :-1].sum(axis=1)
    steps[np.abs(steps) < _LEAST_STEP] = _LEAST_STEP
    raw_bias = raw_scores_of_shares(bias)
    slopes = (raw_scores_of_shares(bias + steps) - raw_bias) / steps
    return np.concatenate([values[:, :-1] * slopes[:, None], raw_bias[:, None]], axis=1)
