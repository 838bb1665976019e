"""This module has a network's forward and backward pass in NumPy.

It serves float64 and hosts without the C kernel, and it is the oracle in that kernel's tests.
"""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.network.architecture import TILE_ROWS, Activation, Head, Network, from_tiles
from guagua_py.learn.network.dropout import Dropout

_TILES_PER_CHUNK = 16


def run(
    network: Network,
    weights: Array,
    tiles: Array,
    gradient: Array | None,
    logits: Array | None,
    dropout: Dropout | None,
) -> float:
    """Return the summed loss. Add to `gradient` and fill `logits`, where they are given."""
    first_layer, *upper_layers = network.layers(weights)
    input_count = network.sizes[0]
    first_gradient = upper_gradients = None
    if gradient is not None:
        first_gradient, *upper_gradients = network.layers(gradient)
    total_loss = 0.0
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks that the loss is finite
        for start in range(0, len(tiles), _TILES_PER_CHUNK):
            chunk = slice(start, start + _TILES_PER_CHUNK)
            columns = from_tiles(tiles[chunk])
            inputs = columns[:input_count]
            targets = columns[input_count:-1]
            row_weights = columns[-1]
            z = first_layer[:, :-1] @ inputs + first_layer[:, -1:]
            masks = list(dropout.kept(network, start * TILE_ROWS, z.shape[1])) if dropout else []
            loss, chunk_logits, deltas = above_first_layer(
                network, upper_layers, z, targets, row_weights, upper_gradients, masks
            )
            total_loss += loss
            if logits is not None:
                logits[chunk] = chunk_logits.reshape(len(chunk_logits), -1, TILE_ROWS).swapaxes(0, 1)
            if first_gradient is not None:
                _add_gradient(first_gradient, deltas, inputs)
    return total_loss


def above_first_layer(
    network: Network,
    layers: list[Array],
    z: Array,
    targets: Array,
    row_weights: Array,
    gradients: list[Array] | None,
    dropout_masks: list[Array],
) -> tuple[float, Array, Array]:
    """Run the rest of the network on `z`, the first layer's pre-activations. Sparse input shares this.

    Return the summed loss, the logits and the deltas. With `gradients`, one per layer, backpropagation
    adds to those, and the deltas are the first layer's.
    """
    activations = []
    for n, layer in enumerate(layers):
        if dropout_masks:
            # Keep this one expression. NumPy reuses a large temporary, which keeps the memory order of `z`,
            # and that order decides the last bits of the next product.
            activation = _activate(z, network.activation) * dropout_masks[n]
        else:
            activation = _activate(z, network.activation)
        activations.append(activation)
        z = layer[:, :-1] @ activation + layer[:, -1:]
    losses, deltas = _losses_and_deltas(network, z, targets)
    deltas = deltas * row_weights
    if gradients is not None:
        for n in reversed(range(len(layers))):
            _add_gradient(gradients[n], deltas, activations[n])
            derivative = _derivative(activations[n], network.activation, network.flat_spot)
            deltas = (layers[n][:, :-1].T @ deltas) * derivative
            if dropout_masks:
                deltas *= dropout_masks[n]
    loss = float(np.sum(losses * row_weights, dtype=np.float64))
    return loss, z, deltas


def _add_gradient(layer_gradient: Array, deltas: Array, inputs: Array) -> None:
    layer_gradient[:, :-1] += deltas @ inputs.T
    layer_gradient[:, -1] += deltas.sum(axis=1)


def _activate(z: Array, activation: Activation) -> Array:
    if activation is Activation.RELU:
        return np.asarray(np.maximum(z, 0))
    if activation is Activation.TANH:
        return np.asarray(np.tanh(z))
    return np.asarray(1 / (1 + np.exp(-z)))


def _derivative(output: Array, activation: Activation, flat_spot: float) -> Array:
    """Return the activation's derivative from its output, plus the flat spot."""
    if activation is Activation.RELU:
        derivative = (output > 0).astype(output.dtype)
    elif activation is Activation.TANH:
        derivative = 1 - output * output
    else:
        derivative = output * (1 - output)
    return np.asarray(derivative + flat_spot)


def _losses_and_deltas(network: Network, z: Array, targets: Array) -> tuple[Array, Array]:
    """Return each row's loss, and its derivative by the logits."""
    if len(targets) != len(z):  # they are class numbers, which become one-hot
        classes = np.arange(len(z))[:, None]
        targets = (targets == classes).astype(z.dtype)
    if network.head is Head.SOFTMAX_LOG:
        shifted = z - z.max(axis=0)
        exponentials = np.exp(shifted)
        total = exponentials.sum(axis=0)
        losses = np.log(total) - (shifted * targets).sum(axis=0)
        return losses, exponentials / total - targets
    output = z if network.head is Head.LINEAR_SQUARED else _activate(z, Activation.SIGMOID)
    residuals = output - targets
    if network.head is Head.SIGMOID_LOG:
        softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))  # several times quicker than logaddexp
        return (softplus - targets * z).sum(axis=0), residuals
    losses = (residuals * residuals).sum(axis=0) / 2
    if network.head is Head.SIGMOID_SQUARED:
        return losses, residuals * _derivative(output, Activation.SIGMOID, network.flat_spot)
    return losses, residuals
