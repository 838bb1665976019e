"""Points are log-odds on a scale of the user's choice."""

from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.kernels import log

_LOG_OF_TWO = 0.6931471805599453


class Scale(NamedTuple):
    """A row's points are `offset - factor * margin`."""

    offset: float
    factor: float

    @classmethod
    def of(cls, points: int, odds: float, pdo: float) -> "Scale":
        """These points stand for these odds against the positive label, and `pdo` more double them."""
        factor = pdo / _LOG_OF_TWO
        return cls(points - factor * log(np.array([odds])).item(), factor)

    @property
    def pdo(self) -> float:
        return self.factor * _LOG_OF_TWO

    def margins(self, points: Array) -> Array:
        return np.asarray((self.offset - points) / self.factor)

    def base_points(self, intercept: float) -> int:
        return round(self.offset - self.factor * intercept)

    def bin_points(self, coefficient: float, woe: Array) -> Array:
        return np.asarray(np.rint(-self.factor * coefficient * woe), np.int64)

    def rescaled(self, slope: float, shift: float) -> "Scale":
        """Return the scale on which the same points have the margin slope * margin + shift."""
        factor = self.factor / slope
        return Scale(self.offset + factor * shift, factor)
