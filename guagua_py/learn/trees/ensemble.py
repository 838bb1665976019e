"""An ensemble is a list of trees, packed into a few arrays."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.kernels import kernel
from guagua_py.learn.trees.layouts import FEATURE, HIGH, LEAF, LOW, MAX_BINS, SPLIT_WIDTH, BinnedRows


class Tree(NamedTuple):
    """A tree starts as leaf 0, and its splits apply in order. layouts.py describes a split."""

    splits: Array
    gains: Array
    values: Array
    rows: Array
    """Each leaf had this many training rows."""

    def children(self) -> Array:
        """Return each split's left and right child: another split's number, or `~leaf`, as LightGBM does."""
        children = np.empty((len(self.splits), 2), np.int32)
        node_of_leaf = ~np.arange(len(self.values))
        for number, leaf in reversed(list(enumerate(self.splits[:, LEAF].tolist()))):
            children[number] = node_of_leaf[leaf], node_of_leaf[number + 1]
            node_of_leaf[leaf] = number
        return children

    def side_sums(self, by_leaf: Array) -> Array:
        """Return the sums of a figure of the leaves over each split's left and right side."""
        sums = np.empty((len(self.splits), 2), by_leaf.dtype)
        below = by_leaf.copy()
        for number, leaf in reversed(list(enumerate(self.splits[:, LEAF].tolist()))):
            sums[number] = below[leaf], below[number + 1]
            below[leaf] += below[number + 1]
        return sums


class Ensemble(NamedTuple):
    """The arrays are those of the trees, one after another. A model's outputs take turns among the trees."""

    splits: Array
    gains: Array
    values: Array
    rows: Array
    split_counts: Array

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> "Ensemble":
        return cls.joined([cls(*tree, np.array([len(tree.splits)], np.int32)) for tree in trees])

    @classmethod
    def joined(cls, ensembles: Sequence["Ensemble"]) -> "Ensemble":
        return cls(*(np.concatenate(parts) for parts in zip(_EMPTY, *ensembles, strict=True)))

    def trees(self) -> Iterator[Tree]:
        first = 0
        for number, count in enumerate(self.split_counts.tolist()):
            splits = slice(first, first + count)
            leaves = slice(first + number, first + number + count + 1)
            yield Tree(self.splits[splits], self.gains[splits], self.values[leaves], self.rows[leaves])
            first += count

    def scaled(self, factor: float) -> "Ensemble":
        return self._replace(values=self.values * factor)

    def add_to(self, margins: Array, bins: BinnedRows) -> None:
        """Add the values of the rows' leaves to float64 margins of the shape (outputs, rows)."""
        kernel.add_trees(bins, self.splits, self.split_counts, self.values, len(margins), margins)

    def is_valid(self, features: int, is_sparse: bool) -> bool:
        """Return whether the arrays fit each other and the features. The C kernel relies on that."""
        counts = self.split_counts
        if [part.dtype for part in self] != [part.dtype for part in _EMPTY] or counts.min(initial=0) < 0:
            return False
        splits = int(counts.sum(dtype=np.int64))
        leaves = splits + len(counts)
        shapes = [(splits, SPLIT_WIDTH), (splits,), (leaves,), (leaves,), (len(counts),)]
        if [part.shape for part in self] != shapes or self.rows.min(initial=1) < 1:
            return False
        if is_sparse and (self.splits[:, LOW] > self.splits[:, HIGH]).any():
            return False
        numbers = np.arange(splits) - np.repeat(np.cumsum(counts) - counts, counts)
        bounds = {LEAF: numbers + 1, FEATURE: features, LOW: MAX_BINS, HIGH: MAX_BINS}
        return all(((self.splits[:, n] >= 0) & (self.splits[:, n] < bounds[n])).all() for n in bounds)


_EMPTY = Ensemble(
    np.empty((0, SPLIT_WIDTH), np.int32),
    np.empty(0),
    np.empty(0),
    np.empty(0, np.int64),
    np.empty(0, np.int32),
)
