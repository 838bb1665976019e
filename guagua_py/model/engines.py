"""Joins a schema to a network: packs raw rows into blocks, and computes on them, dense or sparse."""

import platform
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.batch import Features
from guagua_py.data.schema import Schema
from guagua_py.data.store import Block
from guagua_py.learn import kernels, sparse
from guagua_py.learn.network import Network, from_tiles, to_tiles


class Scored(NamedTuple):
    """Of the rows whose weight is not zero."""

    loss: float
    logits: Array
    targets: Array
    weights: Array


class DenseEngine:
    def __init__(self, schema: Schema, network: Network, dtype: str) -> None:
        self._schema, self._network = schema, network
        self.kernel = kernels.choose(dtype)
        self.block_rows = network.block_rows()

    def pack(self, features: Features, targets: Array, weights: Array) -> Block:
        return (to_tiles(self._schema.encode(features), targets[None], weights[None]),)

    def loss(self, weights: Array, blocks: Iterable[Block], gradient: Array | None = None) -> float:
        loss = 0.0
        for (tiles,) in blocks:  # not sum(), whose rounding differs between Python versions
            loss += self.kernel.run(self._network, weights, tiles, gradient)
        return loss

    def gradient(self, weights: Array, blocks: Iterable[Block]) -> tuple[float, sparse.Gradient | None]:
        gradient = np.zeros(len(weights), np.float64)
        loss = self.loss(weights, blocks, gradient)
        with np.errstate(over="ignore"):  # the caller stops a job whose gradient is not finite
            return loss, gradient.astype(weights.dtype, copy=False)

    def score(self, weights: Array, block: Block) -> Scored:
        loss, logits = self.kernel.score(self._network, weights, block[0])
        return _real_rows(loss, logits, *from_tiles(block[0][:, -2:]))


class SparseEngine:
    kernel = kernels.Kernel("numpy")
    block_rows = 1 << 14

    def __init__(self, schema: Schema, network: Network) -> None:
        self._schema, self._network = schema, network

    @classmethod
    def fingerprint(cls) -> str:
        import scipy

        return f"{cls.kernel.fingerprint}, scipy {scipy.__version__} {platform.machine()}"

    def pack(self, features: Features, targets: Array, weights: Array) -> Block:
        starts, indices, values = self._schema.encode_sparse(features)
        return sparse.pack(
            starts, indices, values, targets[None].astype(values.dtype), weights.astype(values.dtype)
        )

    def loss(self, weights: Array, blocks: Iterable[Block]) -> float:
        loss = 0.0
        for block in blocks:
            loss += sparse.run(self._network, weights, sparse.SparseRows(*block), False)[0]
        return loss

    def gradient(self, weights: Array, blocks: Iterable[Block]) -> tuple[float, sparse.Gradient | None]:
        total, gradient = 0.0, None
        for block in blocks:
            loss, _, part = sparse.run(self._network, weights, sparse.SparseRows(*block), True)
            total, gradient = total + loss, sparse.add(gradient, part)
        return total, gradient

    def score(self, weights: Array, block: Block) -> Scored:
        rows = sparse.SparseRows(*block)
        loss, logits, _ = sparse.run(self._network, weights, rows, False)
        return _real_rows(loss, logits, rows.targets[0], rows.row_weights)


Engine = DenseEngine | SparseEngine


def engine_for(schema: Schema, network: Network, dtype: str) -> Engine:
    return (
        DenseEngine(schema, network, dtype) if schema.sparse_scale is None else SparseEngine(schema, network)
    )


def _real_rows(loss: float, logits: Array, targets: Array, weights: Array) -> Scored:
    real = weights > 0
    return Scored(loss, logits[:, real], targets[real], weights[real])
