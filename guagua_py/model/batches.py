"""Samples and shuffled mini-batches of a shard's rows. They cost by the rows that they give."""

import itertools
from collections.abc import Iterator

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.store import Block, BlockList
from guagua_py.model.engines import Engine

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
        yield _gather(engine, blocks, positions[start : start + engine.block_rows])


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
        bounds = [len(shuffled) * n // count for n in range(count + 1)]
        # Many batches are gathered at once, as each visit to a block has its cost.
        at_once = max(1, engine.block_rows // size)
        for first in range(0, count, at_once):
            cuts = bounds[first : first + at_once + 1]
            wanted = shuffled[cuts[0] : cuts[-1]]
            positions = np.sort(wanted)
            gathered, found_at = _gather(engine, window, positions), random.permutation(len(wanted))
            for start, stop in itertools.pairwise(cuts):
                yield engine.take(gathered, found_at[start - cuts[0] : stop - cuts[0]])


def _gather(engine: Engine, blocks: BlockList | list[Block], positions: Array) -> Block:
    """`positions` are sorted. Every block but the last is full."""
    numbers, within = np.divmod(positions, engine.block_rows)
    cuts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
    return engine.join(
        [engine.take(blocks[numbers[start]], within[start:stop]) for start, stop in itertools.pairwise(cuts)]
    )
