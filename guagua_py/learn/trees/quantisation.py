"""Derivatives are scaled to integers, whose sums over all training rows cannot overflow.

Integers add up in any order, so a tree is the same for any number of workers and threads.
"""

from typing import NamedTuple

from guagua_py.arrays import Array

_MOST_LEVELS = (1 << 15) - 1
_FEWEST_LEVELS = 63


class Quantisation(NamedTuple):
    """A row's derivatives become whole numbers within ±`levels`."""

    levels: int
    lanes: int

    @classmethod
    def for_histograms(cls, rows: int) -> "Quantisation":
        """One lane needs rows * levels below 2**31. Where that leaves too few levels, it takes two."""
        levels = ((1 << 31) - 1) // rows
        if levels < _FEWEST_LEVELS:
            return cls(_MOST_LEVELS, 2)
        return cls(min(levels, _MOST_LEVELS), 1)

    @classmethod
    def for_leaves(cls, rows: int) -> "Quantisation":
        """Leaf values come from these finer sums. A block's sum is exact in float64 too."""
        return cls(min((1 << 62) // rows, 1 << 34), 2)

    def scales(self, largest: Array) -> tuple[float, float]:
        """Return the factors that take the largest gradient and the largest hessian to `levels`."""
        gradient, hessian = largest.tolist()
        return self.levels / max(gradient, 1e-100), self.levels / max(hessian, 1e-100)
