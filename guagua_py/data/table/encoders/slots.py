"""A binned column's values fall into slots, which `Grouping` describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.column import Column
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats.special_values import as_features
from guagua_py.data.table.encoders.base import OnnxBuilder, SqlBuilder
from guagua_py.data.table.encoders.one_hot import OneHotEncoder
from guagua_py.learn.trees.kernels import kernel
from guagua_py.learn.trees.thresholds import largest_values_up_to

MAX_CUTS = 200
"""With the special values, a number's slots then fit a byte."""


@dataclass(frozen=True)
class NumberSlots:
    column: Column
    position: int
    """The column stands at this position among the numbers and dates."""
    cuts: Sequence[float]
    special: Sequence[float]
    fills_zero: bool
    """Under `input.gaps=zero` the reader has made each missing value 0, and an export must do the same."""

    def of(self, features: Features) -> Array:
        return self.of_values(features.numbers[self.position])

    def of_values(self, values: Array) -> Array:
        """Return the slots of values that are less the column's offset."""
        slots = np.empty(len(values), np.uint8)
        if values.dtype == np.float32:
            kernel.bin_values(np.ascontiguousarray(values), self._thresholds, slots)
        else:
            intervals = np.searchsorted(self._held(self.cuts, values.dtype), values)
            slots[:] = np.where(np.isnan(values), 0, 1 + intervals)
        if self.special:
            for slot, code in enumerate(self._held(self.special, values.dtype), len(self.cuts) + 2):
                slots[values == code] = slot
        return slots

    def missing_slot(self, dtype: str) -> int:
        """Return the slot of an empty cell."""
        return int(self.of_values(self._held([0.0], dtype))[0]) if self.fills_zero else 0

    def raw_ranges(self, dtype: str) -> tuple[list[float], list[int]]:
        """Return rising ends, and the slots of the values up to each and above all, for float64 runtimes.

        An end is the largest raw value that the model rounds to a cut, to a code or to just below a code.
        """
        codes = self._held(self.special, dtype)
        ends = np.unique(np.concatenate([self._held(self.cuts, dtype), np.nextafter(codes, -np.inf), codes]))
        slots = self.of_values(np.append(ends, np.inf).astype(dtype))
        return largest_values_up_to(ends, np.full(len(ends), self.column.offset)).tolist(), slots.tolist()

    def to_onnx(self, graph: OnnxBuilder) -> str:
        """Declare the raw column, and return its slots in the shape (rows, 1)."""
        values = graph.column_input(self.column.name, self.column.offset)
        cuts = self._held([*self.cuts, np.inf], graph.dtype)
        is_within = graph.as_numbers(graph.op("LessOrEqual", values, cuts))
        slots = graph.op("Add", graph.op("ArgMax", is_within, axis=1), np.array(1))
        for slot, code in enumerate(self._held(self.special, graph.dtype), len(self.cuts) + 2):
            slots = graph.op("Where", graph.op("Equal", values, code), np.array(slot), slots)
        return graph.op("Where", graph.op("IsNaN", values), np.array(self.missing_slot(graph.dtype)), slots)

    def lookup_in_sql(self, query: SqlBuilder, results: Sequence[str]) -> str:
        """Return the result of the raw column's slot."""
        values = query.number(self.column.name)
        codes = zip(self._held(self.special, query.dtype), results[len(self.cuts) + 2 :], strict=True)
        branches = [(f"{values} = {query.literal(code)}", result) for code, result in codes]
        cuts = self._held(self.cuts, query.dtype).tolist()
        ordinary = query.steps(values, cuts, results[1 : len(cuts) + 2])
        return query.case([(f"{values} IS NULL", results[0]), *branches], ordinary)

    def _held(self, raw: Sequence[float], dtype: Any) -> Array:
        return as_features(raw, self.column, dtype)

    @cached_property
    def _thresholds(self) -> Array:
        return self._held([-np.inf, *self.cuts, np.inf], np.float32)


@dataclass(frozen=True)
class CategorySlots:
    encoder: OneHotEncoder

    def of(self, features: Features) -> Array:
        return self.encoder.category_numbers(features.others[self.encoder.position])

    def missing_slot(self, dtype: str) -> int:
        """It is that of all other values, unless training saw empty cells."""
        return self.encoder.number_of("")

    def to_onnx(self, graph: OnnxBuilder) -> str:
        return self.encoder.onnx_numbers(graph)


Slots: TypeAlias = NumberSlots | CategorySlots
