"""A category column becomes one input for each common value, and a last one for all others."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.arrays import Array
from guagua_py.data.cells.booleans import respellings
from guagua_py.data.cells.text import fold_text, normalize_number, normalize_text
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats.column_stats import ColumnStats
from guagua_py.data.table.encoders.base import Encoder, OnnxBuilder, PmmlBuilder, Spelling, SqlBuilder

RARE_SHARE = 1 / 2000


class Category(NamedTuple):
    spellings: list[str]
    """The commonest spelling comes first. A missing value is spelled as the empty text."""
    rows: int


def common_categories(
    stats: ColumnStats, max_categories: int, merges_numbers: bool = False, rare_share: float = RARE_SHARE
) -> list[Category]:
    """Choose the values that get an input of their own, the commonest first.

    Two spellings of a number, such as the codes 250.1 and 250.10, are two values unless `merges_numbers`.
    """
    spellings: dict[str, list[str]] = {}
    totals: Counter[str] = Counter()
    for spelling, rows in Counter(stats.value_counts).most_common():
        value = normalize_text(spelling) if merges_numbers else fold_text(spelling)
        spellings.setdefault(value, []).append(spelling)
        totals[value] += rows
    fewest_rows = max(2, stats.rows * rare_share)
    common = [value for value, rows in totals.items() if rows >= fewest_rows]
    common.sort(key=lambda value: (-totals[value], normalize_text(value), value))
    return [Category(spellings[value], totals[value]) for value in common[:max_categories]]


@dataclass(frozen=True)
class OneHotEncoder(Encoder):
    name: str
    position: int
    """The column stands at this position among the category columns."""
    categories: list[list[str]]
    """Each category has the spellings that were seen, the commonest first."""
    missing_words: list[str]
    rare_spellings: Sequence[str] = ()
    """Training held these as rare values of their own, so they do not stand in for a category."""
    padded_spellings: Mapping[str, str] = field(default_factory=dict)
    """Training's cells with spaces or quotes around them are mapped to their trimmed text."""
    true_word: str = ""

    @property
    def widths(self) -> dict[str, int]:
        return {self.name: self._other + 1}

    def input_names(self) -> list[str]:
        values = [spellings[0] for spellings in self.categories]
        return [f"{self.name}={value}" for value in (*values, "(other)")]

    def encode(self, features: Features, inputs: Array) -> None:
        numbers = self.category_numbers(features.others[self.position])
        inputs[:] = 0
        inputs[numbers, np.arange(features.rows)] = 1

    def to_onnx(self, graph: OnnxBuilder) -> str:
        return graph.as_numbers(graph.op("Equal", self.onnx_numbers(graph), np.arange(self._other + 1)))

    def onnx_numbers(self, graph: OnnxBuilder) -> str:
        """Declare the raw column, and return its `category_numbers`."""
        spellings = self.likely_spellings or {"": self._other}  # a LabelEncoder must have a key
        return graph.op(
            "LabelEncoder",
            graph.text_input(self.name),
            domain="ai.onnx.ml",
            keys_strings=list(spellings),
            values_int64s=list(spellings.values()),
            default_int64=self._other,
        )

    def to_pmml(self, document: PmmlBuilder) -> list[Any]:
        field = self.pmml_numbers(document)
        return [document.indicator(field, number) for number in range(self._other + 1)]

    def pmml_numbers(self, document: PmmlBuilder) -> str:
        """Declare the raw column, and return the field of its `category_numbers`."""
        return document.category_field(self.name, self.likely_spellings, self._other)

    def to_sql(self, query: SqlBuilder, weights: Array) -> list[str]:
        return [query.table(self.sql_numbers(query), dict(enumerate(weights[:-1])), weights[-1])]

    def sql_numbers(self, query: SqlBuilder) -> str:
        """Return the raw column's `category_numbers`."""
        return query.category(self.name, self.likely_spellings, self._number_by_value, self._other)

    def unlisted_spellings(
        self, row: Features, cells: Mapping[str, Any], is_listed: Callable[[str, Collection[str]], bool]
    ) -> list[Spelling]:
        cell = cells[self.name] or ""
        (number,) = self.category_numbers(row.others[self.position])
        if number == self._other or is_listed(cell, self.likely_spellings):
            return []
        return [Spelling(self.name, cell, self.categories[number][0])]

    def count_missing(self, features: Features) -> dict[str, int]:
        return {self.name: features.others[self.position].null_count}

    def count_unknown(self, features: Features) -> dict[str, int]:
        numbers = self.category_numbers(features.others[self.position].drop_null())
        return {self.name: int((numbers == self._other).sum())}

    @property
    def _other(self) -> int:
        return len(self.categories)

    @cached_property
    def _number_by_spelling(self) -> dict[str, int]:
        numbers = dict.fromkeys(map(fold_text, self.rare_spellings), self._other)
        for number, spellings in enumerate(self.categories):
            numbers |= dict.fromkeys(map(fold_text, spellings), number)
        return numbers

    @cached_property
    def _number_by_value(self) -> dict[str, int]:
        """A new spelling means the category of the same value, if training spelled that in just one way."""
        numbers: dict[str, int] = {}
        for spelling, number in self._number_by_spelling.items():
            value = normalize_text(spelling)
            if numbers.setdefault(value, number) != number:
                numbers[value] = self._other
        return numbers

    @cached_property
    def _missing(self) -> set[str]:
        return set(map(fold_text, self.missing_words))

    def number_of(self, trimmed: str) -> int:
        """Return the number of a cell's category. The empty text is a missing value."""
        spelling = fold_text(trimmed)
        if spelling in self._number_by_spelling:
            return self._number_by_spelling[spelling]
        if spelling in self._missing:
            return self._number_by_spelling.get("", self._other)
        return self._number_by_value.get(normalize_number(spelling), self._other)

    def category_numbers(self, cells: pa.Array) -> Array:
        encoded = pc.dictionary_encode(cells.fill_null(""))
        distinct = [self.number_of(value) for value in encoded.dictionary.to_pylist()]
        return np.asarray(np.array(distinct, np.intp)[encoded.indices.to_numpy()])

    @cached_property
    def likely_spellings(self) -> dict[str, int]:
        """List the likely ways to write each category, for runtimes that compare text exactly."""
        seen = [spelling for spellings in self.categories for spelling in spellings]
        truth_values = respellings(self.true_word)
        found: dict[str, int] = {}
        for spelling in (*seen, *self.missing_words, *truth_values):
            for form in _usual_forms(spelling):
                number = self.number_of(truth_values.get(form.lower(), form))
                found |= dict.fromkeys((form, f" {form}", f"{form} "), number)
        for padded, trimmed in self.padded_spellings.items():
            found[padded] = self.number_of(trimmed)
        return {form: number for form, number in found.items() if number != self._other}


def _usual_forms(spelling: str) -> list[str]:
    """Return a spelling in each letter case, and a number as spreadsheets and DataFrames write it."""
    forms = [spelling, spelling.lower(), spelling.upper(), spelling.title()]
    value = normalize_text(spelling)
    if re.fullmatch(r"-?[0-9]+", value):
        forms += [value, f"{value}.0", f"{value}.00", value.zfill(2)]
    elif re.fullmatch(r"-?[0-9]+\.[0-9]+", value):
        forms += [value, f"{value}0"]
    return forms
