"""A binning turns raw columns into the features that trees split, each a byte per row."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from guagua_py.arrays import Array, aligned_empty
from guagua_py.learn import histogram
from guagua_py.learn.trees.kernels import kernel
from guagua_py.learn.trees.layouts import MAX_BINS, NOTHING, WORD_FEATURES, BinnedRows

NUMBER, CATEGORY, STATISTIC = range(3)
"""A feature bins a number, or has a bin for each common category, or bins a statistic of the categories."""


class RawColumns(Protocol):
    """`FeatureRows` describes these members."""

    def __len__(self) -> int: ...

    @property
    def numbers(self) -> Array: ...

    @property
    def category_numbers(self) -> list[Array]: ...

    @property
    def sparse_values(self) -> Any: ...


class Feature(NamedTuple):
    kind: int
    source: int
    """It is the position among the numeric or the category columns, or the index of a sparse value."""
    thresholds: Array
    """Each bin holds the values up to its threshold. Of a category's, only their count matters."""
    table: Array = NOTHING
    """It has each category's bin. Any further rows have them without the labels of one fold."""


@dataclass(frozen=True)
class Binning:
    """The fields are those of `Feature`, for all features, with the numbers first."""

    kinds: Array
    sources: Array
    offsets: Array
    """Each feature's bins start here, in `thresholds` and in a histogram. A last entry ends them."""
    thresholds: Array
    tables: list[Array]
    """Each feature that is no number has one."""
    is_sparse: bool

    @classmethod
    def of(cls, features: Sequence[Feature], is_sparse: bool = False) -> Self:
        return cls(
            np.array([feature.kind for feature in features], np.int8),
            np.array([feature.source for feature in features], np.int32),
            np.cumsum([0, *(len(feature.thresholds) for feature in features)], dtype=np.int32),
            np.concatenate([feature.thresholds for feature in features], dtype=np.float32),
            [feature.table for feature in features if feature.kind != NUMBER],
            is_sparse,
        )

    def as_value(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def without_folds(self) -> Self:
        return replace(self, tables=[table[:1] for table in self.tables])

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, number: int) -> Feature:
        thresholds = self.thresholds[self.offsets[number] : self.offsets[number + 1]]
        kind = int(self.kinds[number])
        table = NOTHING if kind == NUMBER else self.tables[number - len(self)]
        return Feature(kind, int(self.sources[number]), thresholds, table)

    @property
    def histogram_width(self) -> int:
        return len(self.thresholds) + 2

    @cached_property
    def zero_bins(self) -> Array:
        """Sparse rows leave out the zeros, which each feature has in this bin."""
        if not self.is_sparse:
            return NOTHING
        return np.add.reduceat(self.thresholds < 0, self.offsets[:-1], dtype=np.uint8)

    def bin(self, rows: RawColumns, keys: Array | None = None) -> BinnedRows:
        """Bin rows for scoring, or with their random `keys` for training."""
        if self.is_sparse:
            return self._bin_sparse(rows.sparse_values)
        by_feature = np.empty((len(self), len(rows)), np.uint8)
        numbers = np.ascontiguousarray(rows.numbers, np.float32)
        categories = rows.category_numbers
        for feature, bins in zip(self._features, by_feature, strict=True):
            if feature.kind == NUMBER:
                kernel.bin_values(numbers[feature.source], feature.thresholds, bins)
            elif keys is None or len(feature.table) == 1:
                feature.table[0].take(categories[feature.source], out=bins)
            else:
                bins[:] = feature.table[1 + keys % (len(feature.table) - 1), categories[feature.source]]
        if keys is None:
            return BinnedRows(len(rows), self.offsets, by_feature)
        by_row = aligned_empty((len(rows), len(self) + -len(self) % WORD_FEATURES), np.uint8)
        kernel.transpose_bins(by_feature, by_feature.shape, by_row)
        return BinnedRows(len(rows), self.offsets, by_feature, by_row)

    def is_valid(self, numeric_columns: int, category_counts: Sequence[int]) -> bool:
        """Return whether the arrays fit each other and these columns. The C kernel relies on that."""
        bin_counts = np.diff(self.offsets)
        if not (len(self.sources) == len(bin_counts) == len(self) > 0 and self.offsets[0] == 0):
            return False
        if (
            self.offsets[-1] != len(self.thresholds)
            or not 2 <= bin_counts.min() <= bin_counts.max() <= MAX_BINS
        ):
            return False
        numbers = len(self) - len(self.tables)
        if not np.array_equal(self.kinds == NUMBER, np.arange(len(self)) < numbers) or self.sources.min() < 0:
            return False
        if self.sources[:numbers].max(initial=-1) >= numeric_columns:
            return False
        return all(_fits_categories(self[number], category_counts) for number in range(numbers, len(self)))

    @cached_property
    def _features(self) -> list[Feature]:
        return [self[number] for number in range(len(self))]

    @cached_property
    def _threshold_keys(self) -> Array:
        return _keys(np.repeat(self.sources, np.diff(self.offsets)), self.thresholds)

    @cached_property
    def _is_source(self) -> Array:
        """It ends in False, which stands for all higher indices."""
        is_source = np.zeros(self.sources[-1] + 2, bool)
        is_source[self.sources] = True
        return is_source

    def _bin_sparse(self, matrix: Any) -> BinnedRows:
        is_used = self._is_source.take(matrix.indices, mode="clip")
        starts = np.append(0, np.cumsum(is_used))[matrix.indptr]
        values = np.nan_to_num(matrix.data[is_used], nan=-np.inf)
        positions = np.searchsorted(self._threshold_keys, _keys(matrix.indices[is_used], values))
        return BinnedRows(
            matrix.shape[0],
            self.offsets,
            starts=starts.astype(np.int32),
            positions=positions.astype(np.int32),
            zero_bins=self.zero_bins,
        )


def _fits_categories(feature: Feature, category_counts: Sequence[int]) -> bool:
    if feature.source >= len(category_counts):
        return False
    has_all = feature.table.shape[1:] == (category_counts[feature.source],)
    return has_all and int(feature.table.max()) < len(feature.thresholds)


def _keys(indices: Array, values: Array) -> Array:
    """Return integers that sort by the index, and then by the value."""
    return np.asarray((indices.astype(np.int64) << 32) + histogram.keys_of(values.astype(np.float32)))
