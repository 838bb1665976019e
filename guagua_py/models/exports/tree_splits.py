"""A tree model splits on bins. Other runtimes have none, so its splits are put in terms of raw columns."""

from functools import cached_property

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.encoders.one_hot import OneHotEncoder
from guagua_py.learn.trees.binning import NUMBER
from guagua_py.learn.trees.ensemble import Ensemble, Tree
from guagua_py.learn.trees.layouts import FEATURE, HIGH, LOW, goes_left
from guagua_py.learn.trees.thresholds import largest_values_up_to
from guagua_py.models.trees import TreeModel


class RawSplits:
    """A split of a number sends the values up to a threshold left, and a missing value either way."""

    def __init__(self, model: TreeModel) -> None:
        self._model = model
        self._binning = model.binning

    @cached_property
    def trees(self) -> list[Tree]:
        """Runtimes need a tree for each output, so a model that has none gets trees that add 0."""
        ensemble = self._model.ensemble
        if self._model.iterations:
            return list(ensemble.trees())
        empty = Ensemble.joined([])
        return [Tree(empty.splits, empty.gains, np.zeros(1), np.ones(1, np.int64))] * len(self._model.bias)

    @cached_property
    def encoders(self) -> list[OneHotEncoder]:
        """Each category column has one, which numbers its categories."""
        return [each for each in self._model.schema.encoders if isinstance(each, OneHotEncoder)]

    def features_of(self, encoder: OneHotEncoder) -> list[int]:
        """Return the features of a category column."""
        is_own = (self._binning.kinds != NUMBER) & (self._binning.sources == encoder.position)
        return [int(feature) for feature in np.flatnonzero(is_own)]

    def bins_by_category(self, feature: int) -> Array:
        """Return the bin of each category, and last that of all other values."""
        return np.asarray(self._binning[feature].table[0])

    def smaller_side(self, split: Array) -> tuple[list[int], bool]:
        """Return the bins on the side of a split that has fewer, and whether that is the left one."""
        offsets = self._binning.offsets
        is_left = goes_left(split)[: offsets[split[FEATURE] + 1] - offsets[split[FEATURE]]]
        left, right = np.flatnonzero(is_left).tolist(), np.flatnonzero(~is_left).tolist()
        return (left, True) if not right or 0 < len(left) <= len(right) else (right, False)

    def float32_thresholds(self, splits: Array) -> Array:
        """Return the thresholds for a runtime that takes off the column's offset and rounds to float32."""
        return np.asarray(self._binning.thresholds[self._threshold_positions(splits)])

    def float64_thresholds(self, splits: Array) -> Array:
        """Return the thresholds for a runtime that compares the raw values as they are."""
        return np.asarray(self._float64_thresholds[self._threshold_positions(splits)])

    def missing_goes_left(self, splits: Array) -> Array:
        bins = self._missing_bins[splits[:, FEATURE]]
        return np.asarray((splits[:, LOW] <= bins) & (bins <= splits[:, HIGH]))

    def _threshold_positions(self, splits: Array) -> Array:
        return np.asarray(self._binning.offsets[splits[:, FEATURE]] + splits[:, HIGH])

    @cached_property
    def _column_offset_of_bin(self) -> Array:
        offset_of = {column.name: column.offset for column in self._model.schema.features("number", "date")}
        by_feature = [offset_of.get(name, 0.0) for name in self._model.column_of_feature]
        return np.repeat(by_feature, np.diff(self._binning.offsets))

    @cached_property
    def _float64_thresholds(self) -> Array:
        return largest_values_up_to(self._binning.thresholds, self._column_offset_of_bin)

    @cached_property
    def _missing_bins(self) -> Array:
        """Under `input.gaps=zero`, and in LIBSVM input, a missing value has the bin of 0."""
        binning = self._binning
        if self._model.schema.gaps != "zero" and not binning.is_sparse:
            return np.zeros(len(binning), np.intp)
        return np.add.reduceat(self._float64_thresholds < 0, binning.offsets[:-1], dtype=np.intp)
