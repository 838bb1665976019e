"""Forward selection adds, in each step, the binned column that best explains what the chosen ones leave.

Bins show effects that are not linear, and a column that repeats a chosen one has nothing left to explain.
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.losses import NewtonLoss, starting_scores

_BINS = (4, 32)
_PRIOR_ROWS = 10
"""Each bin's value shrinks as if it had this many more rows, with no residual."""
_REFITTED_COLUMNS = 8


def bin_count(rows: int) -> int:
    return int(np.clip(isqrt(rows) // 4, *_BINS))


class ForwardSelection:
    """It fits an additive model of the chosen columns by Newton steps. Every sum has a fixed order."""

    def __init__(
        self, loss: NewtonLoss, outputs: int, targets: Array, weights: Array, exposures: Array
    ) -> None:
        self._loss = loss
        self._targets = targets
        self._weights = weights
        bias = loss.best_constant(targets / exposures, weights * exposures, outputs)
        self._scores = starting_scores(bias, len(targets), exposures)
        self._expand()
        self._priors = np.maximum(_PRIOR_ROWS * self._hessians.mean(axis=1), np.finfo(float).tiny)

    def choose(self, columns: Sequence[Array], count: int) -> list[int]:
        """Return the positions of the best columns, in the order of choice. A column has each row's bin."""
        chosen: list[int] = []
        candidates = list(range(len(columns)))
        while candidates and len(chosen) < count:
            squares = np.square(self._gradients)
            gains = [self._gain(columns[position], squares) for position in candidates]
            chosen.append(candidates.pop(int(np.argmax(gains))))
            # One step does not reach the optimum, and what it leaves would speak for a column's copies.
            for position in (chosen[-1], *chosen[-_REFITTED_COLUMNS:]):
                self._step(columns[position])
        return chosen

    def _gain(self, bins: Array, squares: Array) -> float:
        """Each row's gain from its own residual is taken out, so many bins are no advantage."""
        bins = bins.astype(np.intp)
        gain = 0.0
        for gradients, hessians, own, prior in zip(
            self._gradients, self._hessians, squares, self._priors, strict=True
        ):
            shared = np.square(np.bincount(bins, gradients)) - np.bincount(bins, own)
            gain += float((shared / (np.bincount(bins, hessians) + prior)).sum())
        return gain

    def _step(self, bins: Array) -> None:
        bins = bins.astype(np.intp)
        largest = self._loss.largest_step
        damping = 1 if len(self._scores) == 1 else 0.5  # each class's step also moves the others' shares
        for scores, gradients, hessians, prior in zip(
            self._scores, self._gradients, self._hessians, self._priors, strict=True
        ):
            steps = np.bincount(bins, gradients) / (np.bincount(bins, hessians) + prior)
            scores -= damping * np.clip(steps, -largest, largest)[bins]
        self._expand()

    def _expand(self) -> None:
        expansion = self._loss.expand(self._scores, self._targets)
        self._gradients = expansion.gradients * self._weights
        self._hessians = expansion.hessians * self._weights
