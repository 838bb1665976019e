"""The network's pass in NumPy: for float64, for hosts without the C kernel, and as that kernel's oracle."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.network import TILE_ROWS, Activation, Head, Network, from_tiles

_STEP_TILES = 16


def run(
    network: Network, weights: Array, tiles: Array, gradient: Array | None, logits: Array | None
) -> float:
    layers, inputs = network.layers(weights), network.sizes[0]
    loss = 0.0
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks that the loss is finite
        for first in range(0, len(tiles), _STEP_TILES):
            columns = from_tiles(tiles[first : first + _STEP_TILES])
            values = [columns[:inputs]]
            for layer in layers:
                z = layer[:, :-1] @ values[-1] + layer[:, -1:]
                values.append(z if layer is layers[-1] else _activate(z, network.activation))
            z = values.pop()
            if logits is not None:
                logits[first : first + _STEP_TILES] = z.reshape(len(z), -1, TILE_ROWS).swapaxes(0, 1)
            losses, deltas = _head(network, z, columns[inputs:-1])
            loss += float(np.sum(losses * columns[-1], dtype=np.float64))
            if gradient is not None:
                _backward(network, layers, values, deltas * columns[-1], network.layers(gradient))
    return loss


def _backward(
    network: Network, layers: list[Array], values: list[Array], deltas: Array, sums: list[Array]
) -> None:
    for n in reversed(range(len(layers))):
        sums[n][:, :-1] += deltas @ values[n].T
        sums[n][:, -1] += deltas.sum(axis=1)
        if n:
            deltas = (layers[n][:, :-1].T @ deltas) * _slope(values[n], network.activation, network.flat_spot)


def _activate(z: Array, activation: Activation) -> Array:
    if activation is Activation.RELU:
        return np.asarray(np.maximum(z, 0))
    return np.asarray(np.tanh(z) if activation is Activation.TANH else 1 / (1 + np.exp(-z)))


def _slope(output: Array, activation: Activation, flat_spot: float) -> Array:
    if activation is Activation.RELU:
        slope = (output > 0).astype(output.dtype)
    else:
        slope = 1 - output * output if activation is Activation.TANH else output * (1 - output)
    return np.asarray(slope + flat_spot)


def _head(network: Network, z: Array, targets: Array) -> tuple[Array, Array]:
    """Each row's loss, and its derivative by the logits."""
    if len(targets) != len(z):
        targets = (targets == np.arange(len(z))[:, None]).astype(z.dtype)
    if network.head is Head.SOFTMAX_LOG:
        shifted = z - z.max(axis=0)
        powers = np.exp(shifted)
        total = powers.sum(axis=0)
        return np.log(total) - (shifted * targets).sum(axis=0), powers / total - targets
    output = z if network.head is Head.LINEAR_SQUARED else _activate(z, Activation.SIGMOID)
    miss = output - targets
    if network.head is Head.SIGMOID_LOG:
        return (np.logaddexp(0, z) - targets * z).sum(axis=0), miss
    losses = (miss * miss).sum(axis=0) / 2
    if network.head is Head.SIGMOID_SQUARED:
        return losses, miss * _slope(output, Activation.SIGMOID, network.flat_spot)
    return losses, miss
