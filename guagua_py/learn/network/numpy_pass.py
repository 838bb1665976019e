"""The network's pass in NumPy: for float64, for hosts without the C kernel, and as that kernel's oracle."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.network.architecture import TILE_ROWS, Activation, Head, Network, from_tiles
from guagua_py.learn.network.dropout import Dropout

_STEP_TILES = 16


def run(
    network: Network,
    weights: Array,
    tiles: Array,
    gradient: Array | None,
    logits: Array | None,
    dropout: Dropout | None,
) -> float:
    (first, *upper), width = network.layers(weights), network.sizes[0]
    sums = None if gradient is None else network.layers(gradient)
    total = 0.0
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks that the loss is finite
        for start in range(0, len(tiles), _STEP_TILES):
            columns = from_tiles(tiles[start : start + _STEP_TILES])
            z = first[:, :-1] @ columns[:width] + first[:, -1:]
            kept = list(dropout.kept(network, start * TILE_ROWS, z.shape[1])) if dropout else []
            loss, z, deltas = above_first_layer(
                network, upper, z, columns[width:-1], columns[-1], sums and sums[1:], kept
            )
            total += loss
            if logits is not None:
                logits[start : start + _STEP_TILES] = z.reshape(len(z), -1, TILE_ROWS).swapaxes(0, 1)
            if sums:
                _add_gradient(sums[0], deltas, columns[:width])
    return total


def above_first_layer(
    network: Network,
    layers: list[Array],
    z: Array,
    targets: Array,
    row_weights: Array,
    sums: list[Array] | None,
    kept: list[Array],
) -> tuple[float, Array, Array]:
    """From the first layer's sums: the loss, the logits and, given `sums` to add to, that layer's deltas."""
    values = []
    for n, layer in enumerate(layers):
        values.append(
            _activate(z, network.activation) * kept[n] if kept else _activate(z, network.activation)
        )
        z = layer[:, :-1] @ values[-1] + layer[:, -1:]
    losses, deltas = _head(network, z, targets)
    deltas = deltas * row_weights
    for n, layer_sums in reversed(list(enumerate(sums or []))):
        _add_gradient(layer_sums, deltas, values[n])
        deltas = (layers[n][:, :-1].T @ deltas) * _slope(values[n], network.activation, network.flat_spot)
        if kept:
            deltas *= kept[n]
    return float(np.sum(losses * row_weights, dtype=np.float64)), z, deltas


def _add_gradient(sums: Array, deltas: Array, inputs: Array) -> None:
    sums[:, :-1] += deltas @ inputs.T
    sums[:, -1] += deltas.sum(axis=1)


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
        softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))  # several times quicker than logaddexp
        return (softplus - targets * z).sum(axis=0), miss
    losses = (miss * miss).sum(axis=0) / 2
    if network.head is Head.SIGMOID_SQUARED:
        return losses, miss * _slope(output, Activation.SIGMOID, network.flat_spot)
    return losses, miss
