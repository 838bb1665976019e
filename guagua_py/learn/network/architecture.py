"""The shape of a dense network, and the layout of its weights and its rows."""

import itertools
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from guagua_py.arrays import Array, aligned_empty

TILE_ROWS = 64
GROUP_ROWS = 256
_BLOCK_BYTES = 2 << 20  # a block read back from disk is still in cache when the kernel reaches it


class Activation(IntEnum):
    SIGMOID = 0
    TANH = 1
    RELU = 2


class Head(IntEnum):
    """The output function with its loss. A squared loss is half the sum of squares over the outputs."""

    LINEAR_SQUARED = 0
    SIGMOID_SQUARED = 1
    SIGMOID_LOG = 2
    SOFTMAX_LOG = 3


@dataclass(frozen=True)
class Network:
    """Weights are one flat array: layer after layer from the input, a row per unit, the bias last."""

    sizes: tuple[int, ...]
    activation: Activation
    head: Head
    flat_spot: float = 0.0
    """Added to the slope of hidden units and of squared-loss sigmoid outputs, so that none stalls."""

    @cached_property
    def weight_count(self) -> int:
        return sum(units * (inputs + 1) for inputs, units in itertools.pairwise(self.sizes))

    @cached_property
    def size_array(self) -> Array:
        return np.array(self.sizes, np.int64)

    def layers(self, flat: Array) -> list[Array]:
        """Views of shape (units, inputs + 1)."""
        views, start = [], 0
        for inputs, units in itertools.pairwise(self.sizes):
            views.append(flat[start : start + units * (inputs + 1)].reshape(units, inputs + 1))
            start += views[-1].size
        return views

    def initial_weights(self, seed: int, dtype: DTypeLike, initializer: str = "glorot") -> Array:
        random = np.random.Generator(np.random.PCG64(seed))
        weights = np.zeros(self.weight_count, dtype)
        for layer in self.layers(weights):
            units, inputs = layer.shape[0], layer.shape[1] - 1
            if initializer == "glorot":
                layer[:, :-1] = (random.random((units, inputs)) * 2 - 1) * np.sqrt(6 / (inputs + units))
            elif initializer == "uniform":
                layer[:] = random.random(layer.shape)
            elif initializer == "nguyen-widrow":  # as Encog 3.0 has it: every unit alike, with its bias
                drawn = random.random(layer.shape) * 2 - 1
                length = 0.7 * self.sizes[1] ** (1 / self.sizes[0])
                layer[:] = drawn * length / np.sqrt(np.square(drawn).sum(axis=1, keepdims=True))
        return weights

    def bias_positions(self) -> Array:
        inputs_and_bias = np.repeat(np.array(self.sizes[:-1]) + 1, self.sizes[1:])
        return np.cumsum(inputs_and_bias, dtype=np.intp) - np.intp(1)

    def error(self, loss: float) -> float:
        """A loss as it is reported: the log loss, or the mean square over the outputs."""
        return loss * 2 / self.sizes[-1] if self.head <= Head.SIGMOID_SQUARED else loss

    def outputs(self, logits: Array) -> Array:
        """Probabilities or values, of shape (outputs, rows) like the logits."""
        logits = logits.astype(np.float64)
        if self.head is Head.SOFTMAX_LOG:
            powers = np.exp(logits - logits.max(axis=0))
            return np.asarray(powers / powers.sum(axis=0))
        return logits if self.head is Head.LINEAR_SQUARED else np.exp(-np.logaddexp(0, -logits))

    def block_rows(self) -> int:
        return max(1, _BLOCK_BYTES // (4 * (self.sizes[0] + 2) * GROUP_ROWS)) * GROUP_ROWS


def to_tiles(*columns: Array) -> Array:
    """Inputs, targets and row weights, each (columns, rows), as (tiles, columns, TILE_ROWS).

    The last tile is filled with rows of weight zero.
    """
    rows = columns[0].shape[1]
    whole, rest = divmod(rows, TILE_ROWS)
    tiles = aligned_empty((whole + bool(rest), sum(map(len, columns)), TILE_ROWS), columns[0].dtype)
    tiles[whole:] = 0
    start = 0
    for part in columns:
        into = tiles[:, start : start + len(part)]
        into[:whole] = part[:, : rows - rest].reshape(len(part), whole, TILE_ROWS).swapaxes(0, 1)
        into[whole:, :, :rest] = part[:, rows - rest :]
        start += len(part)
    return tiles


def from_tiles(tiles: Array) -> Array:
    """Shape (columns, rows), with the filling."""
    return tiles.swapaxes(0, 1).reshape(tiles.shape[1], len(tiles) * TILE_ROWS)
