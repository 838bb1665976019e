"""Seeded networks and rows of awkward shapes."""

import itertools

import numpy as np

from guagua_py.learn.network.architecture import Activation, Head, Network, to_tiles

ROW_COUNTS = (1, 63, 64, 65, 255, 257, 700)


def odd_cases(count, dtype=np.float32, widest=27):
    random = np.random.default_rng(7)
    for number, (activation, head) in zip(range(count), itertools.cycle(itertools.product(Activation, Head))):
        outputs = int(random.integers(2 if head is Head.SOFTMAX_LOG else 1, 9))
        hidden = random.integers(1, widest, random.integers(0, 4)).tolist()
        if number % 10 == 9 and head is not Head.SOFTMAX_LOG:
            hidden, outputs = [], 1  # a single unit has a product of its own
        sizes = (int(random.integers(1, widest * 2)), *hidden, outputs)
        network = Network(sizes, activation, head, float(random.choice([0, 0.125])))
        rows = int(random.choice(ROW_COUNTS))
        if head is Head.SOFTMAX_LOG or (outputs > 1 and random.random() < 0.5):
            targets = random.integers(0, outputs, (1, rows))
        else:
            targets = random.random((outputs, rows))
        inputs = random.normal(size=(sizes[0], rows)).astype(dtype)
        tiles = to_tiles(inputs, targets, random.random((1, rows)) * 2)
        yield network, random.normal(0, 0.4, network.weight_count).astype(dtype), tiles


def odd_trainings(count):
    """Networks, their weights, rows with one target, and the bounds of a few mini-batches."""
    random = np.random.default_rng(9)
    for network, weights, _ in odd_cases(count):
        bounds = np.cumsum([0, *random.choice([20, 64, 65, 300], 4)]).tolist()
        rows = random.normal(size=(bounds[-1], network.sizes[0] + 2)).astype(np.float32)
        rows[:, -2] = random.integers(0, max(2, network.sizes[-1]), len(rows))
        rows[:, -1] = random.integers(0, 8, len(rows)) / 4
        yield network, weights, rows, bounds


def odd_clusterings(count):
    """Points, their weights, and centres of which some are points and two may be equal."""
    random = np.random.default_rng(8)
    for _ in range(count):
        rows, width, k = (int(random.integers(1, most)) for most in (90, 40, 50))
        points, centres = (random.normal(size=(n, width)).astype(np.float32) for n in (rows, k))
        centres[::3] = points[random.integers(0, rows, len(centres[::3]))]
        yield points, random.random(rows, np.float32), centres


def evaluate(kernel, network, weights, tiles, dropout=None):
    gradient = np.zeros(network.weight_count)
    logits = np.empty((len(tiles), network.sizes[-1], 64), weights.dtype)
    return kernel.run(network, weights, tiles, gradient, logits, dropout), gradient, logits
