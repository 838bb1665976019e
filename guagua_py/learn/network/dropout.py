"""Dropout masks are a hash of the seed, the unit and the row. The C kernel computes the same hash."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.network.architecture import Network


class Dropout(NamedTuple):
    """A dropout drops this share of the hidden units, anew for each row of one block."""

    share: float
    seed: int
    """The seed must be below 2^32."""

    @property
    def threshold(self) -> int:
        """A unit is dropped where its hash is below this."""
        return int(self.share * 2**32)

    def kept(self, network: Network, first_row: int, rows: int) -> Iterator[Array]:
        """Yield for each hidden layer a mask of the kept units, in the shape (units, rows)."""
        row_numbers = np.arange(first_row, first_row + rows, dtype=np.uint32)
        first_unit = 0
        for units in network.sizes[1:-1]:
            unit_numbers = np.arange(first_unit, first_unit + units, dtype=np.uint32)
            unit_hashes = _mix(unit_numbers + np.uint32(self.seed))
            yield _mix(unit_hashes[:, None] + row_numbers) >= self.threshold
            first_unit += units

    def gains(self, network: Network, like: Array) -> Array:
        """Return each weight's factor under inverted dropout, with which scoring needs no change."""
        gains = np.ones_like(like)
        for layer in network.layers(gains)[1:]:
            layer[:, :-1] = 1 / (1 - self.share)
        return gains


def _mix(x: Array) -> Array:
    """Apply MurmurHash3's finaliser in place."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        x ^= x >> np.uint32(shift)
        x *= np.uint32(factor)
    return x
