"""Newton's method fits the slope and the shift of a margin. For two classes, that is Platt scaling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.losses import NewtonLoss

SUM_COUNT = 6

_MOST_ROUNDS = 60
_TOLERANCE = 1e-9


class Rescaling(NamedTuple):
    """The new margin is `centre + shift + slope * (margin - centre)`. The centre keeps the digits."""

    slope: float
    shift: float
    centre: float

    @property
    def intercept(self) -> float:
        return self.shift + self.centre * (1 - self.slope)

    def apply(self, margins: Array) -> Array:
        return self.slope * (margins - self.centre) + (self.centre + self.shift)


class NoBestFit(Exception):
    """The error falls without end, as it does when the margins separate the labels."""


def newton_sums(
    loss: NewtonLoss, rescaling: Rescaling, margins: Array, offsets: Array, targets: Array, weights: Array
) -> Array:
    """Return the error, its two derivatives, and the three entries of the hessian, summed over the rows."""
    centred = margins - rescaling.centre
    raw_scores = rescaling.apply(margins) + offsets
    errors, (gradients,), (hessians,) = loss.expand(raw_scores[None], targets)
    terms = (errors, gradients * centred, gradients, hessians * centred**2, hessians * centred, hessians)
    return np.array([(each * weights).sum() for each in terms])


def fit(
    sums_at: Callable[[Rescaling], Array], start: Rescaling, shift_only: bool, spread: float, unit: float
) -> tuple[Rescaling, float]:
    """Return the best rescaling, and its summed error. Each `sums_at` takes a round.

    `spread` is the margins' standard deviation, and `unit` the size of a large change in one.
    """
    best = start
    sums = sums_at(best)
    damping = 1.0
    for _ in range(_MOST_ROUNDS):
        slope_step, shift_step = damping * _newton_step(sums, shift_only)
        if abs(slope_step) * spread + abs(shift_step) < _TOLERANCE * unit:
            return best, float(sums[0])
        trial = best._replace(slope=float(best.slope + slope_step), shift=float(best.shift + shift_step))
        trial_sums = sums_at(trial)
        # Near the optimum, the errors differ only by rounding.
        if trial_sums[0] <= sums[0] * (1 + 1e-12):
            best, sums, damping = trial, trial_sums, 1.0
        else:
            damping /= 4
    raise NoBestFit


def _newton_step(sums: Array, shift_only: bool) -> Array:
    _, by_slope, by_shift, slope_slope, slope_shift, shift_shift = sums.tolist()
    if shift_only:
        by_slope, slope_slope, slope_shift = 0.0, 1.0, 0.0
    determinant = slope_slope * shift_shift - slope_shift * slope_shift
    if not determinant > 0:
        raise NoBestFit
    slope_step = slope_shift * by_shift - shift_shift * by_slope
    shift_step = slope_shift * by_slope - slope_slope * by_shift
    return np.array([slope_step / determinant, shift_step / determinant])
