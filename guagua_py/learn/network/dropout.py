"""Which hidden units a row drops: a hash of the seed, the unit and the row, the same as the C kernel's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.network.architecture import Network


class Dropout(NamedTuple):
    share: float
    seed: int
    """Below 2^32."""

    @property
    def threshold(self) -> int:
        return int(self.share * 2**32)

    def kept(self, network: Network, first_row: int, rows: int) -> Iterator[Array]:
        """For each hidden layer, a mask of shape (units, rows)."""
        first_unit, numbers = 0, np.arange(first_row, first_row + rows, dtype=np.uint32)
        for units in network.sizes[1:-1]:
            keys = _mix(np.arange(first_unit, first_unit + units, dtype=np.uint32) + np.uint32(self.seed))
            yield _mix(keys[:, None] + numbers) >= self.threshold
            first_unit += units

    def gains(self, network: Network, like: Array) -> Array:
        """Per weight, what makes up for the dropped units below it, so that scoring needs no change."""
        gains = np.ones_like(like)
        for layer in network.layers(gains)[1:]:
            layer[:, :-1] = 1 / (1 - self.share)
        return gains


def _mix(x: Array) -> Array:
    """MurmurHash3's finaliser, in place."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        x ^= x >> np.uint32(shift)
        x *= np.uint32(factor)
    return x
