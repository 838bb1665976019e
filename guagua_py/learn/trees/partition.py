"""A partition keeps a block's rows sorted by their leaves in the tree that is growing."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.trees.kernels import kernel
from guagua_py.learn.trees.layouts import BinnedRows


class Partition:
    def __init__(self, rows: Array, quantised: Array, scales: tuple[float, float]) -> None:
        self.order = rows.copy()
        self.spans = np.array([[0, len(rows)]], np.int32)
        """A leaf's rows are `order[start:stop]`."""
        self.quantised = quantised
        """Every row of the block has its gradient and hessian here, times the scales."""
        self.scales = scales
        self._leaf_of_row: Array | None = None

    @property
    def split_count(self) -> int:
        return len(self.spans) - 1

    def apply(self, bins: BinnedRows, splits: Array) -> None:
        """Apply those of a tree's splits that are new."""
        applied = self.split_count
        if applied < len(splits):
            self.spans = np.concatenate([self.spans, np.empty((len(splits) - applied, 2), np.int32)])
            kernel.partition(bins, splits, applied, self.order, self.spans)
            self._leaf_of_row = None

    def add_histograms(self, bins: BinnedRows, leaves: Array, histograms: Array) -> None:
        lanes = histograms.shape[1]
        kernel.add_histograms(
            bins, self.quantised, self.order, self.spans.take(leaves, axis=0), lanes, histograms
        )

    def add_leaf_sums(
        self, gradients: Array, hessians: Array, scales: tuple[float, float], sums: Array
    ) -> None:
        """Add each leaf's derivatives and rows to `sums`. A row that is not in `order` must have zeros."""
        kernel.add_leaf_sums(gradients, hessians, self.leaf_of_row(), scales, sums)
        sums[:, 2] += self.spans[:, 1] - self.spans[:, 0]

    def add_leaf_values(self, values: Array, margins: Array) -> None:
        kernel.add_leaf_values(self.leaf_of_row(), values, margins)

    def leaf_of_row(self) -> Array:
        """Return the leaf of every row of the block, and 0 for a row that is not in `order`."""
        if self._leaf_of_row is None:
            self._leaf_of_row = np.zeros(len(self.quantised), np.uint16)
            kernel.number_leaves(self.order, self.spans, self._leaf_of_row)
        return self._leaf_of_row
