"""Beside its one-hot inputs, a category gets the mean label of its training rows, and so do some pairs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.column import Column
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats.special_values import as_features
from guagua_py.data.table.encoders.base import Encoder, OnnxBuilder, PmmlBuilder, Spelling, SqlBuilder
from guagua_py.data.table.encoders.one_hot import OneHotEncoder
from guagua_py.errors import ConfigError
from guagua_py.learn.trees.features import FEW_CATEGORIES

MAX_VALUES = 10_000


def has_statistic(values: int, one_hot_count: int) -> bool:
    """Tell whether a column with so many values gets a statistic. One-hot inputs say all about a few."""
    return values > min(FEW_CATEGORIES, one_hot_count)


class Side(TypedDict):
    """A column gives each row a number: that of its category, or of the bin that its value falls in."""

    position: int
    """The column stands at this position among the category columns, or among the numbers and dates."""
    thresholds: list[float] | None
    """Each bin holds the raw values up to its threshold. The next has the rest, and the last missing ones."""


class Statistic(TypedDict):
    sides: list[Side]
    """It has one category column, or a pair of columns."""
    cells: Array
    """These rising cells have a statistic, and any other has 0. `TargetEncoder.cells_of` numbers them."""
    table: Array
    """It has the shape (outputs, cells)."""


class FoldTables(TypedDict):
    """Training alone needs these, so no model holds them."""

    seed: int
    tables: list[Array]
    """Each statistic has the shape (folds, outputs, cells) here. Each fold's table lacks its own labels."""


@dataclass(frozen=True)
class TargetEncoder(Encoder):
    """It encodes all the category columns, so that the pairs need not look any cell up again."""

    categories: list[OneHotEncoder]
    """These tell all the values apart."""
    one_hot_counts: list[int]
    """This many of each column's values, the commonest, have an input of their own."""
    statistics: list[Statistic]
    fold_tables: list[Array]
    numeric: list[Column]
    fills_zero: bool
    classes: list[str]
    taken_names: Collection[str]

    @cached_property
    def widths(self) -> dict[str, int]:
        """A pair stands here as a column of its own."""
        return {name: len(names) for name, names in self._input_names.items()}

    def input_names(self) -> list[str]:
        return [name for names in self._input_names.values() for name in names]

    def encode(self, features: Features, inputs: Array) -> None:
        self.encode_folds(features, inputs, None)

    def encode_folds(self, features: Features, inputs: Array, tables: Array | None) -> None:
        """Give each row the statistics of its table: 0 has all the labels, and 1 + f none of fold f."""
        categories = self.category_numbers(features)
        rows = np.arange(features.rows)
        inputs[:] = 0
        for numbers, count, start in zip(categories, self.one_hot_counts, self._column_starts, strict=True):
            inputs[start + np.minimum(numbers, count), rows] = 1
        for statistic, padded, start in zip(
            self.statistics, self._tables, self._statistic_starts, strict=True
        ):
            slots = self.slots_of(statistic, features.numbers, categories)
            inputs[start : start + padded.shape[1]] = padded[0 if tables is None else tables, :, slots].T

    def category_numbers(self, features: Features) -> list[Array]:
        return [each.category_numbers(features.others[each.position]) for each in self.categories]

    def count_of(self, side: Side) -> int:
        """Return how many numbers a side can give."""
        if side["thresholds"] is None:
            return len(self.categories[side["position"]].categories) + 1
        return len(side["thresholds"]) + 2

    def numbers_of(self, side: Side, numbers: Array, categories: Sequence[Array]) -> Array:
        """`numbers` is as in `Features`, and `categories` is from `category_numbers`."""
        if side["thresholds"] is None:
            return categories[side["position"]]
        ends = np.append(self._thresholds(side, numbers.dtype), np.inf)
        return np.asarray(np.searchsorted(ends, numbers[side["position"]]))  # NaN sorts after infinity

    def cells_of(self, sides: Sequence[Side], numbers: Array, categories: Sequence[Array]) -> Array:
        cells = np.zeros(numbers.shape[1], np.int64)
        for side in sides:
            cells = cells * self.count_of(side) + self.numbers_of(side, numbers, categories)
        return cells

    def slots_of(self, statistic: Statistic, numbers: Array, categories: Sequence[Array]) -> Array:
        """Return each row's position among the statistic's cells. A last one is for all other cells."""
        known = statistic["cells"]
        cells = self.cells_of(statistic["sides"], numbers, categories).astype(known.dtype)
        slots = np.searchsorted(known, cells)
        return np.where(known.take(slots, mode="clip") == cells, slots, len(known))

    def to_onnx(self, graph: OnnxBuilder) -> str:
        categories = [each.onnx_numbers(graph) for each in self.categories]
        by_start = {}
        for numbers, count, start in zip(categories, self.one_hot_counts, self._column_starts, strict=True):
            capped = graph.op("Min", numbers, np.array(count))
            by_start[start] = graph.as_numbers(graph.op("Equal", capped, np.arange(count + 1)))
        for statistic, padded, start in zip(
            self.statistics, self._tables, self._statistic_starts, strict=True
        ):
            first, *others = statistic["sides"]
            cells = self._onnx_numbers(graph, first, categories)
            for side in others:
                shifted = graph.op("Mul", cells, np.array(self.count_of(side)))
                cells = graph.op("Add", shifted, self._onnx_numbers(graph, side, categories))
            count = len(statistic["cells"])
            slots = graph.op(
                "LabelEncoder",
                cells,
                domain="ai.onnx.ml",
                keys_int64s=statistic["cells"].tolist(),
                values_int64s=list(range(count)),
                default_int64=count,
            )
            by_start[start] = graph.op("Flatten", graph.op("Gather", padded[0].T, slots), axis=1)
        return graph.op("Concat", *(by_start[start] for start in sorted(by_start)), axis=1)

    def to_pmml(self, document: PmmlBuilder) -> list[Any]:
        categories = [each.pmml_numbers(document) for each in self.categories]
        by_start = {}
        for field, count, start in zip(categories, self.one_hot_counts, self._column_starts, strict=True):
            own = [document.indicator(field, number) for number in range(count)]
            is_other = document.table([field], {(number,): 0.0 for number in range(count)}, 1.0)
            by_start[start] = [*own, is_other]
        for statistic, start in zip(self.statistics, self._statistic_starts, strict=True):
            sides = statistic["sides"]
            fields = [self._pmml_numbers(document, side, categories) for side in sides]
            numbers = np.unravel_index(statistic["cells"], [self.count_of(side) for side in sides])
            keys = list(map(tuple, np.transpose(numbers).tolist()))
            tables = [dict(zip(keys, values, strict=True)) for values in statistic["table"].tolist()]
            by_start[start] = [document.table(fields, table, 0.0) for table in tables]
        return [expression for start in sorted(by_start) for expression in by_start[start]]

    def to_sql(self, query: SqlBuilder, weights: Array) -> list[str]:
        categories = [each.sql_numbers(query) for each in self.categories]
        terms = []
        for numbers, count, start in zip(categories, self.one_hot_counts, self._column_starts, strict=True):
            own = dict(enumerate(weights[start : start + count]))
            terms.append(query.table(numbers, own, weights[start + count]))
        for statistic, start in zip(self.statistics, self._statistic_starts, strict=True):
            first, *others = statistic["sides"]
            cells = self._sql_numbers(query, first, categories)
            for side in others:
                numbers = self._sql_numbers(query, side, categories)
                cells = query.named(f"{cells} * {self.count_of(side)} + {numbers}")
            table = statistic["table"]
            values = (weights[start : start + len(table), None] * table).sum(axis=0)
            terms.append(query.table(cells, dict(zip(statistic["cells"].tolist(), values, strict=True)), 0))
        return terms

    def unlisted_spellings(
        self, row: Features, cells: Mapping[str, Any], is_listed: Callable[[str, Collection[str]], bool]
    ) -> list[Spelling]:
        return [found for each in self.categories for found in each.unlisted_spellings(row, cells, is_listed)]

    def count_missing(self, features: Features) -> dict[str, int]:
        return {each.name: each.count_missing(features)[each.name] for each in self.categories}

    def count_unknown(self, features: Features) -> dict[str, int]:
        return {each.name: each.count_unknown(features)[each.name] for each in self.categories}

    def fold_into(self, weights: Array, biases: Array) -> None:
        if self.statistics:
            raise ConfigError(
                "the model was trained with input.categories=target, which weights on the raw columns "
                "cannot express; export it as onnx or pmml, or train without that key"
            )

    def _thresholds(self, side: Side, dtype: Any) -> Array:
        return as_features(side["thresholds"] or [], self.numeric[side["position"]], dtype)

    def _onnx_numbers(self, graph: OnnxBuilder, side: Side, categories: list[str]) -> str:
        if side["thresholds"] is None:
            return categories[side["position"]]
        column = self.numeric[side["position"]]
        values = graph.column_input(column.name, column.offset)
        if self.fills_zero:
            values = graph.op("Where", graph.op("IsNaN", values), -column.offset, values)
        is_above = graph.op("Greater", values, np.append(self._thresholds(side, graph.dtype), np.inf))
        bins = graph.op("ReduceSum", graph.op("Where", is_above, np.array(1), np.array(0)), np.array([1]))
        return graph.op("Where", graph.op("IsNaN", values), np.array(self.count_of(side) - 1), bins)

    def _pmml_numbers(self, document: PmmlBuilder, side: Side, categories: list[str]) -> str:
        if side["thresholds"] is None:
            return categories[side["position"]]
        column = self.numeric[side["position"]]
        thresholds = self._thresholds(side, document.dtype)
        # PMML computes in float64, so a bin ends at the last value that rounds to its threshold.
        ends = (thresholds.astype(float) + np.nextafter(thresholds, np.inf)) / 2 + column.offset
        return document.bin_field(column.name, ends.tolist())

    def _sql_numbers(self, query: SqlBuilder, side: Side, categories: list[str]) -> str:
        if side["thresholds"] is None:
            return categories[side["position"]]
        values = query.number(self.numeric[side["position"]].name)
        *bins, missing = map(str, range(self.count_of(side)))
        present = query.steps(values, self._thresholds(side, query.dtype).tolist(), bins)
        return query.named(query.case([(f"{values} IS NULL", missing)], present))

    @cached_property
    def _tables(self) -> list[Array]:
        """Each statistic has the shape (tables, outputs, cells + 1) here, with 0 for all other cells."""
        tables = [statistic["table"][None] for statistic in self.statistics]
        if self.fold_tables:
            tables = [np.concatenate(pair) for pair in zip(tables, self.fold_tables, strict=True)]
        return [np.pad(table, [(0, 0), (0, 0), (0, 1)]) for table in tables]

    @cached_property
    def _owners(self) -> list[str]:
        """Each statistic's inputs belong to its column, or to its pair."""
        taken = set(self.taken_names)
        owners = []
        for statistic in self.statistics:
            owner = " & ".join(map(self._name_of, statistic["sides"]))
            while len(statistic["sides"]) > 1 and owner in taken:
                owner += "_"
            taken.add(owner)
            owners.append(owner)
        return owners

    def _name_of(self, side: Side) -> str:
        if side["thresholds"] is None:
            return self.categories[side["position"]].name
        return f"{self.numeric[side['position']].name} ({len(side['thresholds']) + 1} bins)"

    @cached_property
    def _input_names(self) -> dict[str, list[str]]:
        names = {}
        for column, count in zip(self.categories, self.one_hot_counts, strict=True):
            *values, other = column.input_names()
            names[column.name] = [*values[:count], other]
        means = [f"share of {label}" for label in self.classes] if len(self.classes) > 2 else ["mean label"]
        for owner in self._owners:
            names.setdefault(owner, []).extend(f"{owner}: {mean}" for mean in means)
        return names

    @cached_property
    def _ends(self) -> dict[str, int]:
        return dict(zip(self.widths, np.cumsum(list(self.widths.values())).tolist(), strict=True))

    @cached_property
    def _column_starts(self) -> list[int]:
        return [self._ends[each.name] - self.widths[each.name] for each in self.categories]

    @cached_property
    def _statistic_starts(self) -> list[int]:
        pairs = zip(self._owners, self.statistics, strict=True)
        return [self._ends[owner] - len(statistic["table"]) for owner, statistic in pairs]
