"""Joins a schema to a network: packs raw rows into blocks, and computes on them, dense or sparse."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.batch import Features
from guagua_py.data.schema import Schema
from guagua_py.data.store import Block
from guagua_py.learn import kernels, sparse
from guagua_py.learn.dropout import Dropout
from guagua_py.learn.network import Network, from_tiles, to_tiles


class Scored(NamedTuple):
    """Of the rows whose weight is not zero."""

    loss: float
    logits: Array
    targets: Array
    weights: Array


class Engine(ABC):
    kernel: kernels.Kernel
    block_rows: int

    def __init__(self, schema: Schema, network: Network) -> None:
        self._schema, self._network = schema, network

    @abstractmethod
    def pack(self, features: Features, targets: Array, weights: Array, by_rows: bool = False) -> Block:
        """`by_rows` is for blocks that `take` and the methods after it will see."""

    @abstractmethod
    def loss(self, weights: Array, blocks: Iterable[Block]) -> float: ...

    @abstractmethod
    def score(self, weights: Array, block: Block) -> Scored: ...

    def gradient(
        self,
        weights: Array,
        blocks: Iterable[Block],
        dropout: float = 0,
        random: np.random.Generator | None = None,
    ) -> tuple[float, sparse.Gradient | None]:
        """The loss and its gradient, summed over the rows."""
        if not (dropout and random):
            return self._gradient(weights, ((block, None) for block in blocks))
        gains = Dropout(dropout, 0).gains(self._network, weights)
        seeded = ((block, Dropout(dropout, random.bit_generator.random_raw() >> 32)) for block in blocks)
        with np.errstate(over="ignore"):
            loss, gradient = self._gradient(weights * gains, seeded)
            return loss, None if gradient is None else sparse.scaled(gradient, gains)

    @abstractmethod
    def _gradient(
        self, weights: Array, blocks: Iterable[tuple[Block, Dropout | None]]
    ) -> tuple[float, sparse.Gradient | None]: ...

    @abstractmethod
    def take(self, block: Block, rows: Array) -> Block: ...

    @abstractmethod
    def join(self, blocks: list[Block]) -> Block: ...

    @abstractmethod
    def row_weights(self, block: Block) -> Array: ...

    def row_count(self, block: Block) -> int:
        return len(self.row_weights(block))


class DenseEngine(Engine):
    """A block is tiles, or rows that become tiles when they are needed."""

    def __init__(self, schema: Schema, network: Network, dtype: str) -> None:
        super().__init__(schema, network)
        self.kernel = kernels.choose(dtype)
        self.block_rows = network.block_rows()

    def pack(self, features: Features, targets: Array, weights: Array, by_rows: bool = False) -> Block:
        columns = self._schema.encode(features), targets[None], weights[None]
        return (np.vstack(columns, dtype=columns[0].dtype).T if by_rows else to_tiles(*columns),)

    def tiles(self, block: Block) -> Array:
        return block[0] if block[0].ndim == 3 else to_tiles(block[0].T)

    def loss(self, weights: Array, blocks: Iterable[Block]) -> float:
        loss = 0.0
        for block in blocks:  # not sum(), whose rounding differs between Python versions
            loss += self.kernel.run(self._network, weights, self.tiles(block))
        return loss

    def score(self, weights: Array, block: Block) -> Scored:
        loss, logits = self.kernel.score(self._network, weights, tiles := self.tiles(block))
        return _real_rows(loss, logits, *from_tiles(tiles[:, -2:]))

    def _gradient(
        self, weights: Array, blocks: Iterable[tuple[Block, Dropout | None]]
    ) -> tuple[float, Array]:
        loss, gradient = 0.0, np.zeros(len(weights), np.float64)
        for block, dropout in blocks:
            loss += self.kernel.run(self._network, weights, self.tiles(block), gradient, dropout=dropout)
        with np.errstate(over="ignore"):  # the caller stops a job whose gradient is not finite
            return loss, gradient.astype(weights.dtype, copy=False)

    def take(self, block: Block, rows: Array) -> Block:
        return (block[0].take(rows, axis=0),)

    def join(self, blocks: list[Block]) -> Block:
        return (np.concatenate([rows for (rows,) in blocks]),) if blocks[1:] else blocks[0]

    def row_weights(self, block: Block) -> Array:
        return block[0][:, -1]


class SparseEngine(Engine):
    kernel = kernels.Kernel("numpy")
    block_rows = 1 << 14

    @classmethod
    def fingerprint(cls) -> str:
        import scipy

        return f"{cls.kernel.fingerprint}, scipy {scipy.__version__}"

    def pack(self, features: Features, targets: Array, weights: Array, by_rows: bool = False) -> Block:
        starts, indices, values = self._schema.encode_sparse(features)
        return sparse.pack(
            starts, indices, values, targets[None].astype(values.dtype), weights.astype(values.dtype)
        )

    def loss(self, weights: Array, blocks: Iterable[Block]) -> float:
        loss = 0.0
        for block in blocks:
            loss += sparse.run(self._network, weights, sparse.SparseRows(*block), False)[0]
        return loss

    def score(self, weights: Array, block: Block) -> Scored:
        rows = sparse.SparseRows(*block)
        loss, logits, _ = sparse.run(self._network, weights, rows, False)
        return _real_rows(loss, logits, rows.targets[0], rows.row_weights)

    def _gradient(
        self, weights: Array, blocks: Iterable[tuple[Block, Dropout | None]]
    ) -> tuple[float, sparse.Gradient | None]:
        total, gradient = 0.0, None
        for block, dropout in blocks:
            loss, _, part = sparse.run(self._network, weights, sparse.SparseRows(*block), True, dropout)
            total, gradient = total + loss, sparse.add(gradient, part)
        return total, gradient

    def take(self, block: Block, rows: Array) -> Block:
        return sparse.take(sparse.SparseRows(*block), rows)

    def join(self, blocks: list[Block]) -> Block:
        return sparse.join([sparse.SparseRows(*block) for block in blocks]) if blocks[1:] else blocks[0]

    def row_weights(self, block: Block) -> Array:
        return sparse.SparseRows(*block).row_weights


def engine_for(schema: Schema, network: Network, dtype: str) -> Engine:
    return (
        DenseEngine(schema, network, dtype) if schema.sparse_scale is None else SparseEngine(schema, network)
    )


def _real_rows(loss: float, logits: Array, targets: Array, weights: Array) -> Scored:
    real = weights > 0
    return Scored(loss, logits[:, real], targets[real], weights[real])
