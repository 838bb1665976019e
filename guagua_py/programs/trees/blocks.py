"""A block's binned rows are stored, and may spill. What changes from tree to tree is in the shard's cache."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.losses import starting_scores
from guagua_py.learn.trees.binning import Binning
from guagua_py.learn.trees.ensemble import Ensemble
from guagua_py.learn.trees.layouts import BinnedRows, row_keys
from guagua_py.learn.trees.partition import Partition


class StoredRows(NamedTuple):
    bins: BinnedRows
    targets: Array
    weights: Array
    """This is empty if every weight is 1."""
    keys: Array
    exposures: Array | None

    @classmethod
    def unpack(cls, arrays: tuple[Array, ...], binning: Binning) -> "StoredRows":
        by_feature, by_row, starts, positions, targets, weights, keys, exposures = arrays
        bins = BinnedRows(
            len(keys), binning.offsets, by_feature, by_row, starts, positions, binning.zero_bins
        )
        return cls(bins, targets, weights, keys, exposures if len(exposures) else None)

    def all_weights(self) -> Array:
        return self.weights if len(self.weights) else np.ones(len(self.keys))


def pack(rows: gg.TrainingRows, binning: Binning, seed: int) -> tuple[Array, ...]:
    keys = row_keys(rows.row_numbers, seed)
    bins = binning.bin(rows, keys if rows.subset == "train" else None)
    targets = rows.targets.astype(np.float64)
    weights = rows.weights.astype(np.float64) if (rows.weights != 1).any() else np.empty(0)
    exposures = np.empty(0) if rows.exposures is None else rows.exposures
    return bins.by_feature, bins.by_row, bins.starts, bins.positions, targets, weights, keys, exposures


class Derivatives(NamedTuple):
    """An iteration's trees are fitted to these. They are weighted, and have the shape (outputs, rows)."""

    gradients: Array
    hessians: Array
    rows: Array
    """These rows are in the iteration's sample."""


def trees_name(iteration: int) -> str:
    """An iteration's trees are shared under this name."""
    return f"trees {iteration}"


class BlockProgress:
    """It follows the shared trees. A new one catches up from the first tree, with the same bits."""

    def __init__(self, rows: StoredRows, bias: Array, initial_trees: Ensemble) -> None:
        self.iterations = 0
        self.sums = starting_scores(bias, rows.bins.rows, rows.exposures)
        """Each row has its starting score plus its leaf values so far."""
        initial_trees.add_to(self.sums, rows.bins)
        self.derivatives: Derivatives | None = None
        self.partitions: dict[int, Partition] = {}
        """Each output has one for its tree of the next iteration."""

    def advance(self, bins: BinnedRows, iterations: int, shared: Mapping[str, Any]) -> None:
        while self.iterations < iterations:
            self.iterations += 1
            trees = Ensemble(*shared[trees_name(self.iterations)])
            if self._has_partitioned_all_rows(bins):
                for output, tree in enumerate(trees.trees()):
                    self.partitions[output].apply(bins, tree.splits)
                    self.partitions[output].add_leaf_values(tree.values, self.sums[output])
            else:
                trees.add_to(self.sums, bins)
            self.derivatives = None
            self.partitions = {}

    def _has_partitioned_all_rows(self, bins: BinnedRows) -> bool:
        return len(self.partitions) == len(self.sums) and len(self.partitions[0].order) == bins.rows
