"""A dense network has a shape, and a layout for its weights and its rows."""

import itertools
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from guagua_py.arrays import Array, aligned_empty
from guagua_py.learn import losses

TILE_ROWS = 64
GROUP_ROWS = 256
_BLOCK_BYTES = 2 << 20  # a block read back from disk is still in cache when the kernel reaches it


class Activation(IntEnum):
    SIGMOID = 0
    TANH = 1
    RELU = 2


class Head(IntEnum):
    """A head is the output function with its loss. A squared loss is half the outputs' sum of squares."""

    LINEAR_SQUARED = 0
    SIGMOID_SQUARED = 1
    SIGMOID_LOG = 2
    SOFTMAX_LOG = 3


_LOSSES = {
    Head.LINEAR_SQUARED: losses.SquaredLoss(),
    Head.SIGMOID_SQUARED: losses.SigmoidSquaredLoss(),
    Head.SIGMOID_LOG: losses.BinaryLogLoss(),
    Head.SOFTMAX_LOG: losses.SoftmaxLogLoss(),
}


@dataclass(frozen=True)
class Network:
    """Weights are one flat array: layer after layer from the input, a row per unit, the bias last."""

    sizes: tuple[int, ...]
    activation: Activation
    head: Head
    flat_spot: float = 0.0
    """The flat spot is added to the slope of hidden units and of squared-loss sigmoid outputs."""

    @cached_property
    def weight_count(self) -> int:
        return sum(units * (inputs + 1) for inputs, units in itertools.pairwise(self.sizes))

    @cached_property
    def size_array(self) -> Array:
        return np.array(self.sizes, np.int64)

    def layers(self, flat: Array) -> list[Array]:
        """Return a view of shape (units, inputs + 1) for each layer."""
        views = []
        start = 0
        for inputs, units in itertools.pairwise(self.sizes):
            stop = start + units * (inputs + 1)
            views.append(flat[start:stop].reshape(units, inputs + 1))
            start = stop
        return views

    def initial_weights(
        self, seed: int, dtype: DTypeLike, initializer: str = "glorot", member: int = 0
    ) -> Array:
        """Each `member` of an ensemble draws from its own part of the seed's stream."""
        random = np.random.Generator(np.random.PCG64(seed).jumped(member))
        weights = np.zeros(self.weight_count, dtype)
        for layer in self.layers(weights):
            units, inputs = layer[:, :-1].shape
            if initializer == "glorot":
                bound = np.sqrt(6 / (inputs + units))
                for unit in layer:  # a whole layer in float64 would take several times the model's memory
                    unit[:-1] = (random.random(inputs) * 2 - 1) * bound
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
        """Return a loss as it is reported: the log loss, or the mean square over the outputs."""
        return loss * 2 / self.sizes[-1] if self.head <= Head.SIGMOID_SQUARED else loss

    @property
    def loss(self) -> losses.Loss:
        return _LOSSES[self.head]

    def block_rows(self) -> int:
        row_bytes = 4 * (self.sizes[0] + 2)  # the inputs, the target and the weight
        return max(1, _BLOCK_BYTES // (row_bytes * GROUP_ROWS)) * GROUP_ROWS


def to_tiles(*columns: Array) -> Array:
    """Lay inputs, targets and row weights, each (columns, rows), out as (tiles, columns, TILE_ROWS).

    The last tile is padded with rows of weight zero.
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
    """Return the shape (columns, rows), with the last tile's padding."""
    return tiles.swapaxes(0, 1).reshape(tiles.shape[1], len(tiles) * TILE_ROWS)
