"""Guagua's reference numbers in our layout."""

import numpy as np

from guagua_py.learn.network.architecture import Activation, Head, Network, to_tiles


def reorder(flat, network):
    """Guagua keeps the output layer first."""
    return np.roll(flat, -network.sizes[2] * (network.sizes[1] + 1))


def golden_network(golden, dtype):
    network = Network(tuple(golden["shape"]), Activation.SIGMOID, Head.SIGMOID_SQUARED, flat_spot=0.1)
    inputs, targets = np.array(golden["inputs"], dtype).T, np.array(golden["targets"]).T
    tiles = to_tiles(inputs, targets, np.ones((1, inputs.shape[1])))
    return network, reorder(golden["initial_weights"], network).astype(dtype), tiles
