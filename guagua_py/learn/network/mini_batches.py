"""Samples and shuffled mini-batches of a shard's rows. They cost by the rows that they give."""

from collections.abc import Iterator

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.blocks import Block, BlockList
from guagua_py.learn.network.engines import Engine

_WINDOW_BLOCKS = 32


def sample_positions(rows: int, fraction: float, random: np.random.Generator) -> Array:
    """One from each run of 1 / fraction rows. The runs start anywhere, so each row has the same chance."""
    draws = random.random(int(rows * fraction) + 3)
    bounds = np.floor((np.arange(len(draws)) - draws[0]) / fraction)
    positions = bounds[:-1] + np.floor(draws[1:] * np.diff(bounds))
    return np.asarray(positions[(positions >= 0) & (positions < rows)], np.intp)


def sample(
    engine: Engine, blocks: BlockList, rows: int, fraction: float, random: np.random.Generator
) -> Iterator[Block]:
    positions = sample_positions(rows, fraction, random)
    for start in range(0, len(positions), engine.block_rows):
        yield engine.gather(blocks, positions[start : start + engine.block_rows])


def mini_batches(
    engine: Engine, blocks: BlockList, size: int, random: np.random.Generator
) -> Iterator[Block]:
    """Every row once, in batches of up to `size` that differ by a row at most.

    Rows mix within a window of blocks, which bounds the memory. Each window strides across the shard.
    """
    windows = -(-len(blocks) // max(_WINDOW_BLOCKS, 2 * -(-size // engine.block_rows)))
    order = np.concatenate([start + random.permutation(windows) for start in range(0, len(blocks), windows)])
    for number in range(windows):
        window = [blocks[n] for n in order[number::windows].tolist() if n < len(blocks)]
        shuffled = random.permutation(sum(map(engine.row_count, window)))
        count = -(-len(shuffled) // size)
        yield from engine.batches(window, shuffled, (len(shuffled) * np.arange(count + 1) // count).tolist())
