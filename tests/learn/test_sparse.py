from functools import reduce

import numpy as np
from scipy.sparse import csr_array

from guagua_py.learn.kernels import Kernel
from guagua_py.learn.network import sparse
from guagua_py.learn.network.architecture import from_tiles
from tests.learn.cases import evaluate, odd_cases


def test_the_sparse_pass_agrees_with_the_dense_one():
    random = np.random.default_rng(0)
    kinds = set()
    for network, weights, tiles in odd_cases(48, np.float64):
        width = network.sizes[0]
        tiles[:, :width] *= (random.random(tiles[:, :width].shape) < 0.2) & (random.random((width, 1)) < 0.7)
        columns = from_tiles(tiles)
        matrix = csr_array(columns[:width].T)
        rows = sparse.pack(width, matrix.indptr, matrix.indices, matrix.data, columns[width:-1], columns[-1])
        loss, logits, gradient = sparse.run(network, weights, rows, with_gradient=True)
        kinds.add(type(gradient))
        expected = evaluate(Kernel("numpy"), network, weights, tiles)
        np.testing.assert_allclose(loss, expected[0])
        np.testing.assert_allclose(sparse.dense(gradient), expected[1], atol=1e-9)
        np.testing.assert_allclose(logits, from_tiles(expected[2]), atol=1e-12)
    assert kinds == {dict, np.ndarray}


def test_a_sum_stays_sparse_while_that_is_smaller():
    random = np.random.default_rng(1)
    parts = [
        {"at": np.sort(random.choice(2000, 30, False)), "values": random.random(30), "size": 4000}
        for _ in range(20)
    ]
    expected = np.cumsum([sparse.dense(part) for part in parts], axis=0)
    few, many = reduce(sparse.add, parts[:5]), reduce(sparse.add, parts)
    assert (type(few), type(many)) == (dict, np.ndarray)
    np.testing.assert_allclose(
        [sparse.dense(few), many, sparse.add(few, many.copy())],
        [expected[4], expected[-1], expected[4] + expected[-1]],
    )
