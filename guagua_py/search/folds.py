"""Each training row is in one fold, and each model of a search leaves some folds out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.data.table.raw_table import RawBlock, RawTable
from guagua_py.data.table.train_test_split import FOLD, draws

LeftOut: TypeAlias = tuple[int, ...]
"""A model does not train on the rows of these folds."""

_FIFTHS = 5


@dataclass(frozen=True)
class Folds:
    count: int
    seed: int
    of_a_trial: list[LeftOut]
    """A trial has a model for each of these, and is judged by their mean."""
    of_the_result: list[LeftOut]
    """The best settings then get these models. Without any, the trial's own models are the result."""

    @classmethod
    def of(cls, job: Job) -> Self:
        size = job.ensemble.size
        count = job.search.folds
        if not count:
            count, bags = _bags(size)
            return cls(count, job.seed, [()] if job.search.space else [], bags)
        of_a_trial: list[LeftOut] = [(fold,) for fold in range(count)]
        if job.program == "auto" or 1 < size <= count:
            return cls(count, job.seed, of_a_trial, [])
        bags = [(member % count,) for member in range(size)]
        return cls(count, job.seed, of_a_trial, bags if size > 1 else [()])

    @property
    def of_all_models(self) -> list[LeftOut]:
        return self.of_a_trial + self.of_the_result

    def of_rows(self, block: RawBlock) -> Array:
        """Return each row's fold. Rows with one value of `input.split_by` have the same."""
        return (draws(self.seed, block.split_keys, FOLD) * self.count).astype(np.intp)


def _bags(size: int) -> tuple[int, list[LeftOut]]:
    """Return a number of folds, and what each member leaves out: a fifth of the rows, evenly."""
    if size == 1:
        return 1, []
    if size <= _FIFTHS:
        return _FIFTHS, [(member,) for member in range(size)]
    count = 2 * _FIFTHS
    firsts = [member % count for member in range(size)]
    distances = [1 + member // count % (count - 1) for member in range(size)]
    pairs = zip(firsts, distances, strict=True)
    return count, [tuple(sorted((first, (first + distance) % count))) for first, distance in pairs]


class MaskedTable:
    """A model's survey reads this, where the rows that it leaves out have no weight.

    So what it learns from labels never sees those rows, and what it learns without is the same for all.
    """

    def __init__(self, table: RawTable, folds: Folds, left_out: LeftOut) -> None:
        self.labels = table.labels
        self._table = table
        self._folds = folds
        self._left_out = left_out

    def read(self, first_rows: Array, for_the_last_time: bool = False) -> Iterator[RawBlock]:
        for block in self._table.read(first_rows):
            is_kept = ~np.isin(self._folds.of_rows(block), self._left_out)
            yield replace(block, weights=block.weights * is_kept)
