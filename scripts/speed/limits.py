"""Measure what one core of this machine can do, and how near the kernel comes to it."""

import itertools
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from guagua_py.arrays import aligned_empty
from guagua_py.learn import kernels
from guagua_py.learn.network.architecture import Activation, Head, Network, to_tiles

_STREAMED_BYTES = 400 << 20
_KERNEL_FLOP = 8e9
_READ_BYTES = 2 << 20


def _seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _in_turns(*works, turns=7):
    """Return each one's median seconds. They alternate, so that other tenants slow them all alike."""
    by_turn = [[_seconds(work) for work in works] for _ in range(turns)]
    return [statistics.median(by_work) for by_work in zip(*by_turn, strict=True)]


def flop_per_row(sizes):
    """Count the forward pass, the gradient and, above the first layer, the backward pass."""
    products = [inputs * units for inputs, units in itertools.pairwise(sizes)]
    return 2 * (3 * sum(products) - products[0])


def _sgemm(size=1536):
    square, product = np.ones((size, size), np.float32), np.empty((size, size), np.float32)
    return (lambda: np.matmul(square, square, out=product)), 2 * size**3


def sgemm_rate():
    work, flop = _sgemm()
    return flop / _in_turns(work)[0]


def _kernel_pass(sizes, rows):
    network = Network(sizes, Activation.SIGMOID, Head.SIGMOID_LOG)
    kernel = kernels.choose()
    inputs = np.random.default_rng(0).standard_normal((sizes[0], network.block_rows()), np.float32)
    block = to_tiles(inputs, np.ones((2, inputs.shape[1]), np.float32))
    blocks = aligned_empty((-(-int(rows) // inputs.shape[1]), *block.shape), np.float32)
    blocks[:] = block
    weights = network.initial_weights(0, np.float32)
    gradient = np.zeros(network.weight_count)
    return (lambda: [kernel.run(network, weights, each, gradient) for each in blocks]), blocks


def kernel_beside_sgemm(sizes):
    """Return both rates, in operations per second."""
    work, blocks = _kernel_pass(sizes, _KERNEL_FLOP / flop_per_row(sizes))
    sgemm, flop = _sgemm()
    ours, theirs = _in_turns(work, sgemm)
    return blocks[:, :, 0].size * flop_per_row(sizes) / ours, flop / theirs


def kernel_beside_memory(inputs):
    """Return both rates, in bytes per second. The memory's is the quicker of a maximum and BLAS's sgemv."""
    work, blocks = _kernel_pass((inputs, 1), _STREAMED_BYTES / 4 / (inputs + 2))
    matrix = blocks.reshape(-1, blocks[0, 0].size)
    ours, *theirs = _in_turns(work, blocks.max, lambda: matrix @ matrix[0])
    return blocks.nbytes / ours, blocks.nbytes / min(theirs)


def disk_seconds(folder, size, readers):
    """Time reading a newly written file of this size, after it is evicted from the page cache."""
    with tempfile.NamedTemporaryFile(dir=folder) as file, ThreadPoolExecutor(readers) as pool:
        pieces = range(0, size, _READ_BYTES)
        file.writelines(os.urandom(_READ_BYTES) for _ in pieces)
        os.fsync(file.fileno())

        def read(starts):
            with open(file.name, "rb", buffering=0) as own:
                buffer = bytearray(_READ_BYTES)
                return [os.preadv(own.fileno(), [buffer], start) for start in starts]

        _, seconds = _in_turns(
            lambda: os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED),
            lambda: list(pool.map(read, np.array_split(pieces, readers))),
        )
    return seconds * size / (len(pieces) * _READ_BYTES)


if __name__ == "__main__":
    print(statistics.median(sgemm_rate() for _ in range(3)))
