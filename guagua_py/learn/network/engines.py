"""Joins a schema to a network: packs raw rows into blocks, and computes on them, dense or sparse."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.rows.batch import Features
from guagua_py.data.table.blocks import Block, BlockList
from guagua_py.data.table.schema import Schema
from guagua_py.learn import kernels
from guagua_py.learn.network import sparse
from guagua_py.learn.network.architecture import Network, from_tiles, to_tiles
from guagua_py.learn.network.dropout import Dropout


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

    def gather(self, blocks: BlockList | list[Block], positions: Array) -> Block:
        """The rows at these rising positions. Every block but the last is full."""
        numbers, within = np.divmod(positions, self.block_rows)
        cuts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
        return self.join(
            [
                self.take(blocks[numbers[start]], within[start:stop])
                for start, stop in itertools.pairwise(cuts)
            ]
        )

    def batches(self, blocks: list[Block], shuffled: Array, bounds: list[int]) -> Iterator[Block]:
        """The rows at `shuffled`, cut at the bounds. Many are gathered at once, to save visits."""
        at_once = max(1, self.block_rows // bounds[1])
        for first in range(0, len(bounds) - 1, at_once):
            cuts = bounds[first : first + at_once + 1]
            wanted = shuffled[cuts[0] : cuts[-1]]
            positions = np.sort(wanted)
            gathered, found_at = self.gather(blocks, positions), positions.searchsorted(wanted)
            for start, stop in itertools.pairwise(cuts):
                yield self.take(gathered, found_at[start - cuts[0] : stop - cuts[0]])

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
        tiles = to_tiles(self._schema.encode(features), targets[None], weights[None])
        # A tile is turned over within the cache; a whole block would not be.
        return (tiles.swapaxes(1, 2).reshape(-1, tiles.shape[1])[: len(weights)] if by_rows else tiles,)

    def tiles(self, block: Block) -> Array:
        if (rows := block[0]).ndim == 3:
            return rows
        if self.kernel.name == "numpy":
            return to_tiles(rows.T)
        return kernels.gather([rows], len(rows), np.arange(len(rows)))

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

    def batches(self, blocks: list[Block], shuffled: Array, bounds: list[int]) -> Iterator[Block]:
        if self.kernel.name == "numpy":
            return super().batches(blocks, shuffled, bounds)
        rows = [own for (own,) in blocks]
        return (
            (kernels.gather(rows, self.block_rows, shuffled[start:stop]),)
            for start, stop in itertools.pairwise(bounds)
        )

    def row_weights(self, block: Block) -> Array:
        return block[0][:, -1]


class SparseEngine(Engine):
    kernel = kernels.Kernel("numpy")
    block_rows = 1 << 14

    @classmethod
    def fingerprint(cls) -> str:
        import scipy

        return f"{cls.kernel.fingerprint}, scipy {scipy.__version__}" + ", fused" * kernels.COMPILED

    def pack(self, features: Features, targets: Array, weights: Array, by_rows: bool = False) -> Block:
        starts, indices, values = self._schema.encode_sparse(features)
        return sparse.pack(
            self._schema.input_count,
            starts,
            indices,
            values,
            targets[None].astype(values.dtype),
            weights.astype(values.dtype),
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
        return sparse.take(self._schema.input_count, sparse.SparseRows(*block), rows)

    def join(self, blocks: list[Block]) -> Block:
        return (
            sparse.join(self._schema.input_count, [sparse.SparseRows(*block) for block in blocks])
            if blocks[1:]
            else blocks[0]
        )

    def row_weights(self, block: Block) -> Array:
        return sparse.SparseRows(*block).row_weights


def engine_for(schema: Schema, network: Network, dtype: str) -> Engine:
    return SparseEngine(schema, network) if schema.is_sparse else DenseEngine(schema, network, dtype)


def _real_rows(loss: float, logits: Array, targets: Array, weights: Array) -> Scored:
    real = weights > 0
    return Scored(loss, logits[:, real], targets[real], weights[real])
